#include "gpu/device.h"

#include <cstdlib>
#include <utility>

#include "device_fixture.h"
#include "gpu/context.h"
#include "gpu/memory/device_memory.h"

namespace ortvk::gpu {
namespace {

using testing::ElementsAre;

/// While it lives, calls of one function in a device's table return `result`.
template <class Function>
class Failing {
 public:
  Failing(Function& entry, VkResult result) : entry_(entry), original_(entry) {
    static VkResult injected = VK_SUCCESS;
    injected = result;
    entry = [](auto...) { return injected; };
  }
  Failing(const Failing&) = delete;
  Failing& operator=(const Failing&) = delete;
  ~Failing() { entry_ = original_; }

 private:
  Function& entry_;
  Function original_;
};

TEST(Devices, AreSharedAndKept) {
  const std::weak_ptr<Device> device = Device::open(0);
  EXPECT_EQ(Device::open(0), device.lock());
  EXPECT_GT(device.lock()->available_bytes(), 0);
}

TEST(Devices, UnknownIdListsTheKnownOnes) {
  EXPECT_THAT([] { Device::open(99); }, fails_with(cat("0 (", first_adapter().name)));
}

TEST(Devices, FailedSubmissionIsTriedAgain) {
  Device device(staged_adapter());
  const Slice slice = uploaded(device, {4, 2});
  {
    const Failing fault(device.context().api.vkQueueSubmit, VK_ERROR_OUT_OF_DEVICE_MEMORY);
    EXPECT_THAT([&] { downloaded(device, slice); }, fails_with<OutOfMemory>("submit"));
  }
  EXPECT_THAT(downloaded(device, slice), ElementsAre(4, 2));
}

TEST(Devices, FailedPipelineIsTriedAgain) {
  Device device(first_adapter());
  {
    const Failing fault(device.context().api.vkCreateComputePipelines, VK_ERROR_OUT_OF_HOST_MEMORY);
    EXPECT_THAT([&] { run_shader(device, scale_shader(2), {1}); }, fails_with("build the shader scale"));
  }
  EXPECT_THAT(run_shader(device, scale_shader(2), {1}), ElementsAre(3));
}

TEST(Devices, LostOneFailsClearlyAndIsReplaced) {
  const auto device = Device::open(0);
  const Slice slice = uploaded(*device, {1});
  device->queue().fill(slice, 2);
  {
    const Failing fault(device->context().api.vkGetSemaphoreCounterValue, VK_ERROR_DEVICE_LOST);
    EXPECT_THAT([&] { downloaded(*device, slice); }, fails_with("the device was lost"));
  }
  EXPECT_THAT([&] { downloaded(*device, slice); }, fails_with("the device was lost"));
  EXPECT_EQ(slice.buffer.use_count(), 1);
  EXPECT_THAT(run_shader(*Device::open(0), scale_shader(2), {1}), ElementsAre(3));
}

TEST(Devices, ShortMemoryDropsSparesAndThenSaysWhatWasNeeded) {
  const auto context = std::make_shared<Context>(first_adapter());
  static PFN_vkAllocateMemory allocate = nullptr;
  static const Tally* tally = nullptr;
  tally = &context->tally;
  allocate = std::exchange(context->api.vkAllocateMemory, [](auto device, auto info, auto callbacks, auto memory) {
    const bool fits = tally->bytes + static_cast<int64_t>(info->allocationSize) <= 100 * kMiB;
    return fits ? allocate(device, info, callbacks, memory) : VK_ERROR_OUT_OF_DEVICE_MEMORY;
  });
  Memory memory(context, [] {});
  memory.allocate(1, Placement::kDevice);
  const auto large = memory.allocate(80 * kMiB, Placement::kDevice);
  const auto small = memory.allocate(kMiB, Placement::kDevice);
  EXPECT_EQ(tally->bytes, 81 * kMiB);
  EXPECT_THAT([&] { memory.allocate(30 * kMiB, Placement::kDevice); },
              fails_with<OutOfMemory>(cat(30 * kMiB, " bytes are needed and ")));
}

/// Death tests start the program anew, since Vulkan does not survive a fork.
class DevicesDeathTest : public testing::Test {
  void SetUp() override { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
};

TEST_F(DevicesDeathTest, ExitWithLiveObjectsIsClean) {
  const auto work_and_exit = [] {
    static std::unique_ptr<Device> device;  // Destroyed after the driver's own statics.
    static Slice slice;
    device = std::make_unique<Device>(first_adapter());
    slice = uploaded(*device, run_shader(*device, scale_shader(2), {1}));
    device->queue().fill(slice, 0);
    std::exit(0);
  };
  EXPECT_EXIT(work_and_exit(), testing::ExitedWithCode(0), "");
}

TEST_F(DevicesDeathTest, HungDeviceEndsTheWait) {
  // In a process of its own, as an abandoned device is leaked.
  const auto hang = [] {
    Adapter adapter = first_adapter();
    adapter.traits.tuning.timeout_seconds = 0;
    Device device(adapter);
    const Failing fault(device.context().api.vkQueueSubmit, VK_SUCCESS);
    const auto wait = [&] { device.queue().wait(device.queue().fill(whole(device.allocate(4)), 0), false); };
    std::_Exit(testing::Value(wait, fails_with("made no progress")) && device.lost() ? 0 : 1);
  };
  EXPECT_EXIT(hang(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace ortvk::gpu
