#include "provider/ort.h"

#include <gtest/gtest.h>

#include <locale>

namespace ortvk::provider {
namespace {

class German : public std::numpunct<char> {
 public:
  German() : std::numpunct<char>(1) {}  // No locale deletes it.

 protected:
  [[nodiscard]] char do_decimal_point() const override { return ','; }
  [[nodiscard]] char do_thousands_sep() const override { return '.'; }
  [[nodiscard]] std::string do_grouping() const override { return "\3"; }
};

TEST(Runtime, ItsVersionIsReadAlikeInEveryLocale) {
  German german;
  OrtApi functions{};
  functions.GetEpApi = []() -> const OrtEpApi* { return nullptr; };
  const RuntimeBound before;
  const std::locale usual = std::locale::global(std::locale(std::locale::classic(), &german));
  set_api(functions, "1.26.0");
  std::locale::global(usual);
  EXPECT_TRUE(runtime_is_at_least(26));
  EXPECT_FALSE(runtime_is_at_least(27));
  before.enter();
}

}  // namespace
}  // namespace ortvk::provider
