#include "runtime/run/run_scope.h"

#include <atomic>
#include <exception>
#include <utility>
#include <vector>

#include "gpu/device.h"
#include "gpu/os.h"
#include "ir/error.h"

namespace ortvk::runtime {
namespace {

struct Pending {
  std::shared_ptr<gpu::Device> device;
  gpu::Ticket ticket = 0;
  std::function<void()> check;
};

struct Run {
  bool spin = false;
  std::weak_ptr<SessionMemory> memory;
  uint64_t id = 0;
  const volatile bool* terminate = nullptr;
};

struct ThreadState {
  std::vector<Run> runs;  ///< The open ones, the innermost last.
  std::vector<Pending> pending;
};

ThreadState& state() {
  thread_local ThreadState state;
  return state;
}

uint64_t new_id() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

void finish(const Pending& work, bool spin) {
  work.device->queue().wait(work.ticket, spin);
  if (work.check) work.check();
}

void finish_all(bool spin) {
  std::exception_ptr first_error;
  for (const Pending& work : std::exchange(state().pending, {})) {
    try {
      finish(work, spin);
    } catch (...) {
      if (!first_error) first_error = std::current_exception();
    }
  }
  if (first_error) std::rethrow_exception(first_error);
}

}  // namespace

void RunScope::begin(bool spin, const std::shared_ptr<SessionMemory>& memory, const volatile bool* terminate) {
  gpu::refuse_if_forked();
  state().runs.push_back({spin, memory, new_id(), terminate});
}

void RunScope::end() {
  const bool spin = spins();
  if (!state().runs.empty()) state().runs.pop_back();
  finish_all(spin);
}

bool RunScope::spins() { return !state().runs.empty() && state().runs.back().spin; }

void RunScope::stop_if_terminated() {
  const volatile bool* terminate = state().runs.empty() ? nullptr : state().runs.back().terminate;
  // In the runtime's own words, which programs look for.
  if (terminate != nullptr && *terminate) fail("Exiting due to terminate flag being set to true.");
}

uint64_t RunScope::id() { return state().runs.empty() ? new_id() : state().runs.back().id; }

std::shared_ptr<SessionMemory> RunScope::memory() {
  return state().runs.empty() ? nullptr : state().runs.back().memory.lock();
}

void RunScope::after_wait(std::shared_ptr<gpu::Device> device, gpu::Ticket ticket, std::function<void()> check) {
  Pending work{std::move(device), ticket, std::move(check)};
  if (state().runs.empty()) {
    finish(work, false);
  } else {
    state().pending.push_back(std::move(work));
  }
}

void RunScope::settle() { finish_all(spins()); }

}  // namespace ortvk::runtime
