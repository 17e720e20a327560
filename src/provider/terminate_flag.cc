#include "provider/terminate_flag.h"

namespace ortvk::provider {
namespace {

/// The options are longer than this with any C++ library: they hold a string and a hash map too.
constexpr size_t kBytesSearched = 64;

}  // namespace

TerminateFlag::TerminateFlag() {
  const Owned<OrtRunOptions> options{get<OrtRunOptions*>(api().CreateRunOptions)};
  const auto* bytes = reinterpret_cast<const volatile unsigned char*>(options.get());
  for (size_t offset = 0; offset < kBytesSearched && !offset_; ++offset) {
    check(api().RunOptionsSetTerminate(options.get()));
    const bool is_set = bytes[offset] == 1;
    check(api().RunOptionsUnsetTerminate(options.get()));
    if (is_set && bytes[offset] == 0) offset_ = offset;
  }
}

const volatile bool* TerminateFlag::in(const OrtRunOptions* options) const {
  return options != nullptr && offset_ ? reinterpret_cast<const volatile bool*>(options) + *offset_ : nullptr;
}

}  // namespace ortvk::provider
