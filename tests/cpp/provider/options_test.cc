#include "provider/options.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ir/error.h"

namespace ortvk::provider {
namespace {

using testing::HasSubstr;
using Entries = std::map<std::string, std::string>;
using enum gpu::DeviceType;

std::vector<gpu::Adapter> machine(std::initializer_list<gpu::DeviceType> types) {
  std::vector<gpu::Adapter> adapters;
  for (const gpu::DeviceType type : types) {
    gpu::Adapter& adapter = adapters.emplace_back();
    adapter.id = static_cast<int>(adapters.size()) - 1;
    adapter.type = type;
  }
  return adapters;
}

runtime::Options parse(const Entries& options, Entries session = {},
                       const std::vector<gpu::Adapter>& adapters = machine({kDiscrete}), int picked = 0) {
  for (const auto& [key, value] : options) session["ep.vulkanexecutionprovider." + key] = value;
  return parse_options(session, "VulkanExecutionProvider", adapters, picked);
}

/// Empty if the options are accepted.
std::string error_of(const Entries& options, const std::vector<gpu::Adapter>& adapters = machine({kDiscrete}),
                     int picked = 0) {
  try {
    parse(options, {}, adapters, picked);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

TEST(Options, DefaultsAreTheDevices) {
  const auto options = parse({}, {{"ep.otherprovider.precision", "fp16"}, {"ep.dml.enable_graph_serialization", "1"}});
  EXPECT_TRUE(options.masks.empty() && !options.fusion);
  EXPECT_FALSE(options.half_precision || options.spin || options.memory_limit);
  EXPECT_TRUE(options.keep_scratch && options.report_path.empty());
}

TEST(Options, Tf32IsNotFloat16) {
  const auto options = parse({{"precision", " TF32"}});
  EXPECT_TRUE(options.tf32_precision && !options.half_precision);
  EXPECT_FALSE(parse({{"precision", "model"}}).tf32_precision);
}

TEST(Options, CaseAndSpacesAreForgiven) {
  const auto options = parse({{" Precision", "FP16 "},
                              {"disable_metacommands", "True"},
                              {"memory_limit", " 5000000000"},
                              {"cache_dir", ""},
                              {"report_path", " My Report.json"},
                              {"debug", "Poison, drop_barrier = 2,"}});
  EXPECT_TRUE(options.half_precision && options.debug.poison && options.cache_dir.empty());
  EXPECT_EQ(options.masks, std::vector<std::string>{"no_matrices"});
  EXPECT_FALSE(options.debug.check_barriers);
  EXPECT_EQ(options.memory_limit, 5'000'000'000);
  EXPECT_EQ(options.report_path, std::filesystem::current_path() / "My Report.json");
  EXPECT_EQ(options.debug.drop_barrier, 2);
}

TEST(Options, DirectMlKeys) {
  const auto options = parse({{"ep.dml.enable_cpu_sync_spinning", "1"}},
                             {{"ep.dml.disable_graph_fusion", "1"}, {"ep.dml.disable_memory_arena", "true"}});
  EXPECT_EQ(options.fusion, gpu::Fusion::kNone);
  EXPECT_TRUE(options.spin);
  EXPECT_FALSE(options.keep_scratch);
}

TEST(Options, FusionOverridesWhatImpliesIt) {
  const auto options = parse({{"debug", "compute_only"}, {"fusion", "all"}}, {{"ep.dml.disable_graph_fusion", "1"}});
  EXPECT_EQ(options.fusion, gpu::Fusion::kAll);
}

TEST(Options, WholeNumbersMayBeSpeltAsReals) {
  for (const char* number : {"4e9", "4000000000.0", "4E+09"}) {
    EXPECT_EQ(parse({{"memory_limit", number}}).memory_limit, 4'000'000'000) << number;
  }
}

TEST(Options, BadNumbersAreRejected) {
  for (const char* number : {"", "0", "-1", "1.5", "2 GB", "1e", "0x10", "inf", "99999999999999999999"}) {
    EXPECT_THAT(error_of({{"memory_limit", number}}), HasSubstr("whole numbers from 1")) << number;
  }
}

TEST(DeviceChoice, PreferenceThatAsksForAnotherDeviceNamesItsId) {
  const auto laptop = machine({kDiscrete, kIntegrated});
  EXPECT_EQ(error_of({{"performance_preference", "high_performance"}}, laptop), "");
  EXPECT_THAT(error_of({{"performance_preference", "minimum_power"}}, laptop), HasSubstr("Pass device_id=1"));
  EXPECT_THAT(error_of({{"performance_preference", "high_performance"}}, laptop, 1), HasSubstr("Pass device_id=0"));
}

TEST(DeviceChoice, AnyOfEqualDevicesWillDo) {
  EXPECT_EQ(error_of({{"performance_preference", "high_performance"}}, machine({kDiscrete, kDiscrete}), 1), "");
  EXPECT_EQ(error_of({{"performance_preference", "minimum_power"}}), "");
}

TEST(DeviceChoice, IdOverridesThePreferenceButNotTheFilter) {
  const auto adapters = machine({kDiscrete, kIntegrated, kAccelerator});
  EXPECT_EQ(error_of({{"device_id", "0"}, {"performance_preference", "minimum_power"}}, adapters), "");
  EXPECT_EQ(error_of({{"device_id", "2"}}, adapters, 2), "");
  EXPECT_THAT(error_of({{"device_id", "0"}, {"device_filter", "npu"}}, adapters), HasSubstr("Pass device_id=2"));
}

TEST(DeviceChoice, LuidStandsForTheId) {
  auto laptop = machine({kDiscrete, kIntegrated});
  laptop[0].luid = "0x000000010000d1a5";
  laptop[1].luid = "0x000000000000c2f0";
  for (const char* luid : {"0x000000000000c2f0", " 0XC2F0", "49904"}) {
    EXPECT_EQ(error_of({{"device_id", luid}}, laptop, 1), "") << luid;
    EXPECT_THAT(error_of({{"device_id", luid}}, laptop), HasSubstr("device_id is 1, but")) << luid;
  }
  EXPECT_EQ(error_of({{"device_id", "4295020965"}}, laptop), "");
  EXPECT_THAT(error_of({{"device_id", "0xd1a5"}}, laptop), HasSubstr("the index or the LUID of a device"));
}

TEST(DeviceChoice, FilterThatNothingPasses) {
  EXPECT_THAT(error_of({{"device_filter", "npu"}}), HasSubstr("no device passes device_filter=npu"));
}

}  // namespace
}  // namespace ortvk::provider
