#include "runtime/confirmed_capabilities.h"

#include <map>
#include <mutex>

#include "ir/error.h"
#include "kernels/matrix_order.h"

namespace ortvk::runtime {

std::optional<std::string> confirm_capabilities(gpu::Device& device, gpu::Capabilities& capabilities,
                                                const std::filesystem::path& cache_dir) {
  if (capabilities.matrix_order != gpu::MatrixOrder::kQuads) return std::nullopt;
  struct Answers {
    std::mutex mutex;
    std::map<int, bool> has_quads;
  };
  static auto* const kAnswers = new Answers;  // Never destroyed, as other threads may run while the process exits.
  const std::scoped_lock lock(kAnswers->mutex);
  std::map<int, bool>& has_quads = kAnswers->has_quads;
  const int id = device.adapter().id.value_or(0);
  if (!has_quads.contains(id)) {
    try {
      const bool found = kernels::is_quad_order(kernels::probe_matrix_order(device, cache_dir));
      has_quads[id] = found;
    } catch (const Error& error) {
      // There is no answer to keep, so the next session asks again.
      capabilities.matrix_order = gpu::MatrixOrder::kUnknown;
      return cat("The fastest matrix kernels are off, since the device could not be checked for them: ", error.what());
    }
  }
  if (!has_quads[id]) capabilities.matrix_order = gpu::MatrixOrder::kUnknown;
  return std::nullopt;
}

}  // namespace ortvk::runtime
