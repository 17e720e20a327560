#include "runtime/run/canaries.h"

#include "../gpu/device_fixture.h"

namespace ortvk::runtime {
namespace {

constexpr int64_t kTensorBytes = 100;

/// Runs a shader over these bytes of a watched tensor.
void write_watched(int64_t first, int64_t end) {
  const auto device = gpu::Device::open(0);
  const gpu::Slice tensor{device->allocate(kTensorBytes + 2 * Canaries::kBytes), Canaries::kBytes, kTensorBytes};
  Canaries canaries;
  canaries.surround(device->queue(), tensor, "the test");
  const gpu::Command command =
      command_on(*device, gpu::scale_shader(0), {tensor.buffer, tensor.offset + first, end - first});
  device->queue().replay(device->record({&command, 1}, false), {tensor.buffer});
  device->queue().wait(canaries.collect(*device), false);
  canaries.check();
}

TEST(Canaries, NoticeAShaderThatWritesPastEitherEnd) {
  write_watched(0, kTensorBytes);
  EXPECT_THAT([] { write_watched(0, kTensorBytes + 4); },
              gpu::fails_with("at byte 100 of a tensor of 100 bytes, which is written by the test"));
  EXPECT_THAT([] { write_watched(-4, kTensorBytes); }, gpu::fails_with("at byte -4 "));
  EXPECT_THAT([] { write_watched(1120, 1124); }, gpu::fails_with("at byte 1120 "));
}

}  // namespace
}  // namespace ortvk::runtime
