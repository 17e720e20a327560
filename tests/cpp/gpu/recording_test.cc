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
