#include "ir/error.h"
#include "runtime/planning/plan.h"

namespace ortvk::runtime {
namespace {

bool conflict(const Region& a, const Region& b) {
  // Any one of several failures may be the one that is reported, so writes of the status need no order.
  if (a.kind != b.kind || a.index != b.index || a.kind == Region::Kind::kStatus) return false;
  return (a.written || b.written) && a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes;
}

void check_pair(const std::vector<Step>& steps, size_t earlier, size_t later) {
  for (const Region& a : steps[earlier].regions) {
    for (const Region& b : steps[later].regions) {
      if (&a == &b || !conflict(a, b)) continue;
      fail("internal error: a barrier is missing between dispatch ", earlier, " (", steps[earlier].dispatch->label,
           ") and dispatch ", later, " (", steps[later].dispatch->label, ")");
    }
  }
}

}  // namespace

void check_barriers(const std::vector<Step>& steps) {
  size_t since = 0;
  for (size_t later = 0; later < steps.size(); ++later) {
    if (steps[later].barrier) since = later;
    for (size_t earlier = since; earlier <= later; ++earlier) check_pair(steps, earlier, later);
  }
}

}  // namespace ortvk::runtime
