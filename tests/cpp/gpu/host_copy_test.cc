#include "gpu/memory/host_copy.h"

#include <gtest/gtest.h>

#include <numeric>
#include <optional>

#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

#include "gpu/os.h"

namespace ortvk::gpu {
namespace {

/// Large enough to be shared, and no whole number of pieces.
void expect_copies(HostCopier& copier, uint32_t first) {
  std::vector<uint32_t> from(300'001);
  std::iota(from.begin(), from.end(), first);
  std::vector<uint32_t> to(from.size() + 1);
  copier.copy(to.data(), from.data(), std::ssize(from) * 4);
  from.push_back(0);
  EXPECT_TRUE(to == from);
}

TEST(HostCopier, ServesSeveralCallersAtOnce) {
  HostCopier copier(4);
  std::vector<std::jthread> callers;
  for (uint32_t caller = 0; caller < 3; ++caller) {
    callers.emplace_back([&copier, caller] {
      for (uint32_t turn = 1; turn <= 4; ++turn) expect_copies(copier, caller * 4 + turn);
    });
  }
}

#ifndef _WIN32
TEST(HostCopier, CanBeDestroyedInAForkedChild) {
  watch_for_fork();
  std::optional<HostCopier> copier(std::in_place, 8);
  expect_copies(*copier, 1);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    copier.reset();
    _exit(forked() ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_FALSE(forked());
  expect_copies(*copier, 2);
}
#endif

}  // namespace
}  // namespace ortvk::gpu
