#include "gpu/queue/queue.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <thread>

#include "device_fixture.h"
#include "gpu/adapter/instance.h"
#include "gpu/external.h"
#include "gpu/queue/timeline.h"

namespace ortvk::gpu {
namespace {

using testing::Each;
using testing::ElementsAre;

class QueueTest : public testing::TestWithParam<bool> {
 protected:
  Device device{GetParam() ? staged_adapter() : first_adapter()};
  Queue& queue = device.queue();
};

INSTANTIATE_TEST_SUITE_P(Uploads, QueueTest, testing::Bool(),
                         [](const auto& staged) { return staged.param ? "Staged" : "Direct"; });

TEST_P(QueueTest, UploadReplayAndDownloadAreOneSubmission) {
  const Slice slice = whole(device.allocate(12));
  const std::vector commands{command_on(device, scale_shader(2), slice), command_on(device, scale_shader(10), slice)};
  const auto recording = device.record(commands, false);
  Counters first;
  for (uint32_t run = 0; run < 5; ++run) {
    queue.upload(slice, Words{0, 1, run}.data());
    const Ticket ticket = queue.replay(recording, {slice.buffer});
    EXPECT_FALSE(queue.finished(ticket));
    EXPECT_THAT(downloaded(device, slice), ElementsAre(11, 31, 20 * run + 11));
    EXPECT_TRUE(queue.finished(ticket));
    queue.wait(ticket, false);
    EXPECT_EQ(device.counters().submissions, run + 1);
    if (run == 0) first = device.counters();
  }
  EXPECT_EQ(device.counters().allocations, first.allocations);
}

TEST_P(QueueTest, UploadDoesNotOvertakeEarlierWork) {
  const Slice source = uploaded(device, {1, 2});
  const Slice saved = whole(device.allocate(8));
  const Command command = command_on(device, scale_shader(2), source);
  const auto recording = device.record({&command, 1}, false);
  queue.copy(saved, source);
  queue.upload(source, Words{5, 6}.data());
  queue.replay(recording, {source.buffer});
  queue.replay(recording, {source.buffer});
  queue.upload({source.buffer, 0, 4}, Words{8}.data());
  queue.upload({source.buffer, 0, 4}, Words{9}.data());
  EXPECT_THAT(downloaded(device, source), ElementsAre(9, 27));
  EXPECT_THAT(downloaded(device, saved), ElementsAre(1, 2));
}

TEST_P(QueueTest, SemaphoresHoldLaterWorkBackAndTellOfItsEnd) {
  const Context& context = device.context();
  const auto semaphore = std::make_shared<Semaphore>(device.shared_context());
  const Slice slice = uploaded(device, {1, 2});
  const Command command = command_on(device, scale_shader(2), slice);
  const auto recording = device.record({&command, 1}, false);
  queue.wait_for(semaphore, 1);
  const Ticket ticket = queue.replay(recording, {slice.buffer});
  queue.signal(semaphore, 2);
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  EXPECT_FALSE(queue.finished(ticket));

  const VkSemaphoreSignalInfo drawn{VK_STRUCTURE_TYPE_SEMAPHORE_SIGNAL_INFO, nullptr, semaphore->get(), 1};
  const auto signal = reinterpret_cast<PFN_vkSignalSemaphore>(
      Instance::get().api().vkGetDeviceProcAddr(context.device, "vkSignalSemaphore"));
  ASSERT_EQ(signal(context.device, &drawn), VK_SUCCESS);
  const uint64_t computed = 2;
  const VkSemaphoreWaitInfo wait{VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, nullptr, 0, 1, &drawn.semaphore, &computed};
  EXPECT_EQ(context.api.vkWaitSemaphores(context.device, &wait, 10'000'000'000), VK_SUCCESS);
  EXPECT_THAT(downloaded(device, slice), ElementsAre(3, 5));
}

TEST_P(QueueTest, FillsAnyRangeOfBytes) {
  for (int64_t offset = 0; offset < 5; ++offset) {
    for (int64_t size = 0; size < 12; ++size) {
      const Slice slice = uploaded(device, Words(4, 0));
      queue.fill({slice.buffer, offset, size}, 0x04030201);
      Words expected(4, 0);
      for (auto i = static_cast<uint32_t>(offset); i < offset + size; ++i)
        expected[i / 4] |= (i % 4 + 1) << (i % 4 * 8);
      ASSERT_EQ(downloaded(device, slice), expected) << offset << ' ' << size;
    }
  }
}

TEST_P(QueueTest, HugeCopiesUseBoundedStagingMemory) {
  Words words(40 * kMiB + 3);
  for (size_t i = 0; i < words.size(); i += 997) words[i] = static_cast<uint32_t>(i);
  words.back() = 1;
  const Slice slice = uploaded(device, words);
  EXPECT_LE(device.counters().peak_bytes, slice.size + 84 * kMiB);
  device.trim();
  EXPECT_TRUE(downloaded(device, slice) == words);
  EXPECT_LE(device.counters().peak_bytes, slice.size + 148 * kMiB);
  EXPECT_EQ(device.counters().used_bytes, slice.size);
}

TEST_P(QueueTest, EmptyCopiesSubmitNothing) {
  const Slice empty = whole(device.allocate(0));
  queue.upload(empty, nullptr);
  queue.copy(empty, {});
  queue.fill(empty, 1);
  EXPECT_TRUE(downloaded(device, empty).empty());
  EXPECT_EQ(device.counters().submissions, 0);
}

TEST_P(QueueTest, BadRangesAreRefused) {
  const auto buffer = device.allocate(16);
  const Words words(8);
  EXPECT_THAT([&] { queue.upload({buffer, 8, 12}, words.data()); }, fails_with("does not fit"));
  EXPECT_THAT([&] { queue.fill({buffer, -4, 4}, 0); }, fails_with("does not fit"));
  EXPECT_THAT([&] { queue.copy({buffer, 0, 8}, {buffer, 4, 8}); }, fails_with("overlap"));
  EXPECT_THAT([&] { queue.copy({buffer, 0, 4}, {buffer, 8, 8}); }, fails_with("Cannot copy 8 bytes"));
  EXPECT_THAT([&] { queue.wait(1000, false); }, fails_with("ticket"));
}

TEST_P(QueueTest, KeepsWhatItUsesUntilTheWait) {
  Slice slice = uploaded(device, {1});
  auto extra = std::make_shared<int>();
  const std::weak_ptr<Buffer> buffer = slice.buffer;
  const std::weak_ptr<int> kept = extra;
  const Command command = command_on(device, scale_shader(2), slice);
  const Ticket ticket = queue.replay(device.record({&command, 1}, false), {slice.buffer}, std::move(extra));
  slice = {};
  EXPECT_FALSE(buffer.expired() || kept.expired());
  queue.wait(ticket, true);
  EXPECT_TRUE(buffer.expired() && kept.expired());
}

TEST_P(QueueTest, HostSeesWhatShadersWroteToATable) {
  const Slice table = whole(device.allocate(4, Placement::kTable));
  uint32_t word = 20;
  std::memcpy(table.buffer->mapped(), &word, 4);
  const Command command = command_on(device, scale_shader(2), table);
  queue.wait(queue.replay(device.record({&command, 1}, false), {table.buffer}), false);
  std::memcpy(&word, table.buffer->mapped(), 4);
  EXPECT_EQ(word, 41U);
}

TEST_P(QueueTest, ThreadsGetTheirOwnResults) {
  std::vector<std::thread> threads;
  for (uint32_t thread = 0; thread < 8; ++thread) {
    threads.emplace_back([this, thread] {
      const uint32_t factor = thread % 2 + 2;
      for (uint32_t run = 0; run < 25; ++run) {
        const uint32_t value = thread * 100 + run;
        ASSERT_THAT(run_shader(device, scale_shader(static_cast<int>(factor)), Words(100 + run, value)),
                    Each(value * factor + 1));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(device.counters().pipelines, 2);
  EXPECT_EQ(device.counters().used_bytes, 0);
}

TEST(Polling, AWaitSleepsBetweenItsStartAndItsExpectedEnd) {
  using std::chrono::milliseconds;
  constexpr auto kUntilSignalled = std::chrono::nanoseconds::max();
  const Polling polling{milliseconds(2), milliseconds(10)};
  for (const int waited : {0, 1, 9, 10}) EXPECT_EQ(polling.sleep_after(milliseconds(waited)), milliseconds(0));
  EXPECT_EQ(polling.sleep_after(milliseconds(2)), milliseconds(7));
  EXPECT_EQ(polling.sleep_after(milliseconds(11)), kUntilSignalled);
  EXPECT_EQ((Polling{milliseconds(2), {}}.sleep_after(milliseconds(2))), kUntilSignalled);
  EXPECT_EQ((Polling{{}, milliseconds(10)}.sleep_after({})), kUntilSignalled);
}

}  // namespace
}  // namespace ortvk::gpu
