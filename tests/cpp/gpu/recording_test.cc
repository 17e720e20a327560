#include "gpu/queue/recording.h"

#include "device_fixture.h"

namespace ortvk::gpu {
namespace {

using testing::Each;
using testing::ElementsAre;

TEST(Recordings, LongWorkIsCutIntoSubmissionsAndTimed) {
  Adapter adapter = first_adapter();
  adapter.traits.tuning.flops_per_submission = 100;
  Device device(adapter);
  const Slice slice = uploaded(device, Words(1 << 16, 0));
  std::vector commands(7, command_on(device, scale_shader(2), slice));
  for (Command& command : commands) command.flops = 40;
  commands[0].flops = 500;
  const auto recording = device.record(commands, true);
  EXPECT_THAT([&] { return recording->times_us(); }, fails_with("until its replay has finished"));

  device.queue().replay(recording, {slice.buffer});
  EXPECT_EQ(downloaded(device, slice), Words(1 << 16, 127));
  EXPECT_EQ(device.counters().submissions, 4);
  EXPECT_THAT(recording->times_us(), testing::AllOf(testing::SizeIs(7), Each(testing::Gt(0))));
}

/// The submissions of each of three replays of four parts.
std::vector<int64_t> submissions_with(Device& device) {
  const Slice slice = uploaded(device, Words(1 << 16, 0));
  std::vector commands(4, command_on(device, scale_shader(1), slice));
  for (Command& command : commands) command.flops = 80;
  const auto recording = device.record(commands, false);
  std::vector<int64_t> counts;
  for (uint32_t replay = 1; replay <= 3; ++replay) {
    const int64_t before = device.counters().submissions;
    device.queue().replay(recording, {slice.buffer});
    EXPECT_EQ(downloaded(device, slice), Words(1 << 16, 4 * replay));
    counts.push_back(device.counters().submissions - before);
  }
  return counts;
}

Adapter filling_submissions_to(double microseconds) {
  Adapter adapter = first_adapter();
  adapter.traits.tuning.flops_per_submission = 100;
  adapter.traits.tuning.submission_us = microseconds;
  return adapter;
}

TEST(Recordings, PartsThatProveQuickShareASubmission) {
  Device device(filling_submissions_to(3600e6));
  EXPECT_THAT(submissions_with(device), ElementsAre(4, 1, 1));
  EXPECT_EQ(device.flops_per_submission(), 100);
}

TEST(Recordings, PartsThatProveSlowShortenLaterSubmissions) {
  Device device(filling_submissions_to(1e-6));
  EXPECT_THAT(submissions_with(device), ElementsAre(4, 4, 4));
  EXPECT_EQ(device.flops_per_submission(), 100.0 / 32);
}

TEST(Recordings, EmptyDispatchesDoNothing) {
  Device device(first_adapter());
  const Slice slice = uploaded(device, {1});
  std::vector commands(3, command_on(device, scale_shader(2), slice));
  commands[1].groups[1] = 0;
  commands[2].barrier_before = false;
  const auto recording = device.record(commands, false);
  device.queue().replay(recording, {slice.buffer});
  device.queue().replay(device.record({}, true), {});
  EXPECT_THAT(downloaded(device, slice), ElementsAre(7));
  EXPECT_TRUE(recording->times_us().empty());
}

TEST(Recordings, CommandsPastTheLimitsAreRefused) {
  Device device(first_adapter());
  Command command = command_on(device, scale_shader(2), uploaded(device, {1}));
  const auto record = [&] { device.record({&command, 1}, false); };
  command.push.resize(33);
  EXPECT_THAT(record, fails_with("132 bytes of push constants"));
  command = {};
  EXPECT_THAT(record, fails_with("no pipeline"));
}

}  // namespace
}  // namespace ortvk::gpu
