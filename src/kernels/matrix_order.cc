#include "kernels/matrix_order.h"

#include <cstdint>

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

}  // namespace ortvk::kernels
