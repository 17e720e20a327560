#include "runtime/memory/tensor_memory.h"

#include <gtest/gtest.h>

#include <array>
#include <numeric>

#include "gpu/device.h"
#include "ir/error.h"
#include "runtime/run/run_scope.h"

namespace ortvk::runtime {
namespace {

class DeviceTensors : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(gpu::adapters().problem, "");
    std::iota(data_.begin(), data_.end(), 0);
    base_ = static_cast<char*>(memory_.allocate(kSize));
  }

  bool has_shadow(int64_t offset, int64_t size) { return memory_.for_reading(base_ + offset, size).shadow != nullptr; }
  void copy(const TensorCopy& copy) { copy_tensors({&copy, 1}); }
  static int64_t submissions() { return gpu::Device::open(0)->counters().submissions; }

  static constexpr int64_t kSize = 8192;
  TensorMemory memory_{0};
  std::array<uint8_t, kSize> data_{};
  char* base_ = nullptr;
};

TEST_F(DeviceTensors, InteriorPointersResolveWithinBounds) {
  EXPECT_EQ(memory_.for_reading(base_ + 100, kSize - 100).slice.offset, 100);
  EXPECT_THROW(memory_.for_reading(base_ + 100, kSize - 99), Error);
  EXPECT_THROW(memory_.for_reading(data_.data(), 1), Error);
  EXPECT_NE(memory_.allocate(0), memory_.allocate(0));
  memory_.free(base_);
  EXPECT_THROW(memory_.for_reading(base_, 1), Error);
}

TEST_F(DeviceTensors, OnlySmallUploadsLeaveAShadow) {
  memory_.upload(base_, data_.data(), TensorMemory::kMostShadowBytes);
  const auto part = memory_.for_reading(base_ + 5, 2).shadow;
  ASSERT_TRUE(part);
  EXPECT_EQ(*part, (std::vector{std::byte{5}, std::byte{6}}));
  EXPECT_FALSE(has_shadow(1, TensorMemory::kMostShadowBytes));
  memory_.upload(base_, data_.data(), TensorMemory::kMostShadowBytes + 1);
  EXPECT_FALSE(has_shadow(5, 2));
}

TEST_F(DeviceTensors, AWriteDropsJustTheShadowsThatItOverlaps) {
  for (const int offset : {0, 16, 32, 48}) memory_.upload(base_ + offset, data_.data(), 16);
  memory_.for_writing(base_ + 31, 1);
  EXPECT_TRUE(has_shadow(0, 16) && has_shadow(32, 16));
  EXPECT_FALSE(has_shadow(16, 16));
  copy({&memory_, base_, &memory_, base_ + 32, 16});
  EXPECT_TRUE(has_shadow(0, 16) && has_shadow(48, 16));
  EXPECT_FALSE(has_shadow(32, 16));
}

TEST_F(DeviceTensors, CopiesInARunShareOneSubmission) {
  std::array<uint8_t, 3> result{};
  const int64_t before = submissions();
  RunScope::begin(false);
  copy({nullptr, data_.data(), &memory_, base_, 16});
  copy({&memory_, base_ + 7, &memory_, base_ + 100, 3});
  copy({&memory_, base_ + 100, nullptr, result.data(), 3});
  RunScope::end();
  EXPECT_EQ(result, (std::array<uint8_t, 3>{7, 8, 9}));
  EXPECT_EQ(submissions() - before, 1);
}

TEST_F(DeviceTensors, AllChecksRunAndTheFirstErrorIsRaised) {
  const auto device = gpu::Device::open(0);
  int calls = 0;
  RunScope::begin(false);
  RunScope::begin(true);
  RunScope::end();
  RunScope::after_wait(device, 0, [&] { fail("error ", ++calls); });
  RunScope::after_wait(device, 0, [&] { fail("error ", ++calls); });
  EXPECT_EQ(calls, 0);
  try {
    RunScope::end();
    ADD_FAILURE() << "nothing was raised";
  } catch (const Error& error) {
    EXPECT_STREQ(error.what(), "error 1");
  }
  RunScope::after_wait(device, 0, [&] { ++calls; });
  EXPECT_EQ(calls, 3);
}

}  // namespace
}  // namespace ortvk::runtime
