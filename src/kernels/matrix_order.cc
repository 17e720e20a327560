#include "kernels/matrix_order.h"

#include <cstdint>
#include <map>
#include <mutex>

#include "ir/error.h"
#include "kernels/shader_files.h"

namespace ortvk::kernels {
namespace {

constexpr size_t kUses = 3;

}  // namespace

std::vector<int> probe_matrix_order(gpu::Device& device, const std::filesystem::path& cache_dir) {
  const gpu::Capabilities& capabilities = device.traits().capabilities;
  const auto side = static_cast<size_t>(capabilities.matrix.value_or(gpu::MatrixShape{}).m);
  const gpu::ShaderSource source{"matrix order",
                                 cat("#version 460\n#define SIDE ", side, "\n#define THREADS ",
                                     capabilities.subgroup_size, "\n", shader_file("matrix_order.comp")),
                                 capabilities.subgroup_size};
  std::vector<int> elements(kUses * side * side);
  const auto buffer = device.allocate(static_cast<int64_t>(elements.size() * sizeof(int)));
  const gpu::Command command{
      .pipeline = device.pipelines({&source, 1}, cache_dir).front(),
      .push = {static_cast<uint32_t>(buffer->address()), static_cast<uint32_t>(buffer->address() >> 32)}};
  device.queue().replay(device.record({&command, 1}, false), {buffer});
  const gpu::Download download{whole(buffer), elements.data()};
  device.queue().download({&download, 1}, false);
  return elements;
}

bool is_quad_order(std::span<const int> elements) {
  bool matches = elements.size() == kUses * 16 * 16;
  for (int entry = 0; const int element : elements) {
    const int thread = entry / 8 % 32;
    const int i = entry++ % 8;
    const int line = thread / 4 + i / 4 * 8;
    matches &= element == line * 16 + thread % 4 * 2 + i % 2 + i % 4 / 2 * 8;
  }
  return matches;
}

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
      const bool found = is_quad_order(probe_matrix_order(device, cache_dir));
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

}  // namespace ortvk::kernels
