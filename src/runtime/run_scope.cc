#include "runtime/run_scope.h"

#include <exception>
#include <utility>
#include <vector>

#include "gpu/device.h"

namespace ortvk::runtime {
namespace {

struct Pending {
  std::shared_ptr<gpu::Device> device;
  gpu::Ticket ticket = 0;
  std::function<void()> check;
};

struct ThreadState {
  std::vector<bool> spins;  ///< One for each open run, the innermost last.
  std::vector<Pending> pending;
};

ThreadState& state() {
  thread_local ThreadState state;
  return state;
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

void RunScope::begin(bool spin) { state().spins.push_back(spin); }

void RunScope::end() {
  const bool spin = spins();
  if (!state().spins.empty()) state().spins.pop_back();
  finish_all(spin);
}

bool RunScope::spins() { return !state().spins.empty() && state().spins.back(); }

void RunScope::after_wait(std::shared_ptr<gpu::Device> device, gpu::Ticket ticket, std::function<void()> check) {
  Pending work{std::move(device), ticket, std::move(check)};
  if (state().spins.empty()) {
    finish(work, false);
  } else {
    state().pending.push_back(std::move(work));
  }
}

void RunScope::settle() { finish_all(spins()); }

}  // namespace ortvk::runtime
