#include "runtime/confirmed_traits.h"

#include <map>
#include <mutex>

#include "kernels/matrix_order.h"

namespace ortvk::runtime {

void confirm_traits(gpu::Device& device, Options& options) {
  if (options.traits.matrix_order != gpu::MatrixOrder::kQuads) return;
  static std::mutex mutex;
  static std::map<int, bool> has_quads;
  const std::scoped_lock lock(mutex);
  const int id = device.adapter().id.value_or(0);
  if (!has_quads.contains(id)) {
    const bool found = kernels::is_quad_order(kernels::probe_matrix_order(device, options.cache_dir));
    has_quads[id] = found;
  }
  if (!has_quads[id]) options.traits.matrix_order = gpu::MatrixOrder::kUnknown;
}

}  // namespace ortvk::runtime
