// What the tests on a real device share: opening one, a small shader, and copies to and from vectors.
#pragma once

#include <gmock/gmock.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <numeric>
#include <vector>

#include "gpu/device.h"

namespace ortvk::gpu {

using Words = std::vector<uint32_t>;

inline constexpr int64_t kMiB = 1 << 20;

inline Adapter first_adapter() { return Device::open(0)->adapter(); }

/// A device whose uploads all go through staging memory, as on a GPU with a small host-visible window.
inline Adapter staged_adapter() {
  Adapter adapter = first_adapter();
  adapter.traits.capabilities.mappable_memory = adapter.traits.capabilities.unified_memory = false;
  return adapter;
}

inline Words counting(size_t count, uint32_t first = 0) {
  Words words(count);
  std::iota(words.begin(), words.end(), first);
  return words;
}

inline Slice uploaded(Device& device, const Words& words) {
  Slice slice = whole(device.allocate(std::ssize(words) * 4));
  device.queue().upload(slice, words.data());
  return slice;
}

inline Words downloaded(Device& device, const Slice& slice) {
  Words words(static_cast<size_t>(slice.size) / 4);
  const Download download{slice, words.data()};
  device.queue().download({&download, 1}, false);
  return words;
}

/// Sets each word x to x * factor + 1.
inline ShaderSource scale_shader(int factor) {
  return {"scale", cat("#version 460\n#define FACTOR ", factor, R"(u
#extension GL_EXT_buffer_reference : require
layout(local_size_x = 64) in;
layout(buffer_reference, std430) buffer Words { uint at[]; };
layout(push_constant) uniform Push { Words words; uint count; };
void main() {
  const uint i = gl_WorkGroupID.y * gl_NumWorkGroups.x * 64 + gl_GlobalInvocationID.x;
  if (i < count) words.at[i] = words.at[i] * FACTOR + 1;
}
)")};
}

inline Command command_on(Device& device, const ShaderSource& source, const Slice& slice,
                          const std::filesystem::path& cache_dir = {}) {
  const auto count = static_cast<uint32_t>(slice.size / 4);
  return {device.pipelines({&source, 1}, cache_dir).at(0),
          {(count + 63) / 64, 1, 1},
          {static_cast<uint32_t>(slice.address()), static_cast<uint32_t>(slice.address() >> 32), count},
          true,
          0};
}

inline Words run_shader(Device& device, const ShaderSource& source, const Words& input,
                        const std::filesystem::path& cache_dir = {}) {
  const Slice slice = uploaded(device, input);
  const Command command = command_on(device, source, slice, cache_dir);
  device.queue().replay(device.record({&command, 1}, false), {slice.buffer});
  return downloaded(device, slice);
}

template <class Exception = Error>
auto fails_with(const std::string& text) {
  return testing::ThrowsMessage<Exception>(testing::HasSubstr(text));
}

}  // namespace ortvk::gpu
