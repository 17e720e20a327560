#include "gpu/memory/buffer.h"

#include <algorithm>
#include <cstring>

#include "device_fixture.h"

namespace ortvk::gpu {
namespace {

TEST(Buffers, AreAlignedAndDisjoint) {
  Device device(first_adapter());
  std::vector<std::shared_ptr<Buffer>> buffers;
  for (const int64_t size : {0, 0, 1, 255, 256, 257, 100000}) buffers.push_back(device.allocate(size));
  buffers.push_back(device.allocate(33 * kMiB + 1));
  std::ranges::sort(buffers, {}, &Buffer::address);
  uint64_t end = 1;
  for (const auto& buffer : buffers) {
    EXPECT_EQ(buffer->address() % 256, 0U);
    EXPECT_GE(buffer->address(), end);
    end = buffer->address() + static_cast<uint64_t>(std::max<int64_t>(buffer->size(), 1));
  }
}

TEST(Buffers, HostPlacementsAreMappedOnEveryDevice) {
  Device device(staged_adapter());
  EXPECT_EQ(device.allocate(16)->mapped(), nullptr);
  for (const Placement placement : {Placement::kTable, Placement::kUpload, Placement::kDownload}) {
    const Slice slice = whole(device.allocate(16, placement));
    std::memcpy(slice.buffer->mapped(), counting(4).data(), 16);
    EXPECT_EQ(downloaded(device, slice), counting(4));
  }
}

TEST(Buffers, SteadyStateTakesNothingFromTheDriver) {
  Device device(first_adapter());
  const auto run = [&] { return std::vector{device.allocate(4), device.allocate(kMiB), device.allocate(40 * kMiB)}; };
  run();
  const int64_t allocations = device.counters().allocations;
  for (int i = 0; i < 100; ++i) run();
  EXPECT_EQ(device.counters().allocations, allocations);
}

TEST(Buffers, EmptyBlocksGoBackToTheDriver) {
  Adapter adapter = first_adapter();
  adapter.memory_bytes = 4096 * kMiB;
  Device device(adapter);
  std::vector<std::shared_ptr<Buffer>> buffers(16);
  for (auto& buffer : buffers) buffer = device.allocate(32 * kMiB);
  EXPECT_EQ(device.counters().used_bytes, 512 * kMiB);
  buffers.resize(1);
  EXPECT_LE(device.counters().bytes, (64 + 256) * kMiB);
  device.trim();
  EXPECT_EQ(device.counters().bytes, 64 * kMiB);
  buffers.clear();
  device.trim();
  EXPECT_EQ(device.counters().bytes, 0);
  EXPECT_EQ(device.counters().used_bytes, 0);
  EXPECT_EQ(device.counters().peak_bytes, 512 * kMiB);
}

TEST(Buffers, ImpossibleSizeNamesTheLimit) {
  Device device(first_adapter());
  EXPECT_THAT([&] { device.allocate(INT64_MAX); }, fails_with(cat(device.traits().capabilities.max_allocation)));
  EXPECT_THAT([&] { device.allocate(-1); }, fails_with("-1 bytes"));
}

TEST(Buffers, OutliveTheirDevice) {
  const auto table = Device(first_adapter()).allocate(4, Placement::kTable);
  *table->mapped() = std::byte{7};
  EXPECT_EQ(*table->mapped(), std::byte{7});
}

}  // namespace
}  // namespace ortvk::gpu
