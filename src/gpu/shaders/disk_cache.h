// Compiled shaders, and notes on devices, in a folder that other processes share and anything may have damaged.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "gpu/hash.h"

namespace ortvk::gpu {

struct CompiledShader {
  std::vector<uint32_t> spirv;
  std::vector<std::byte> driver_data;  ///< A pipeline cache that holds this one pipeline.
};

/// One checksummed file an entry, put in place by renaming. A failure to read or write is only a miss.
class DiskCache {
 public:
  static constexpr uint64_t kDefaultLimit = uint64_t{512} << 20;

  /// An empty path turns the cache off.
  explicit DiskCache(std::filesystem::path folder) : folder_(std::move(folder)) {}

  [[nodiscard]] bool enabled() const { return !folder_.empty(); }
  [[nodiscard]] std::optional<CompiledShader> load(const Digest& key) const;
  void store(const Digest& key, const CompiledShader& shader) const;
  /// A note is an entry without SPIR-V. `store_note` returns false if it could not be written.
  [[nodiscard]] std::optional<std::string> load_note(const Digest& key) const;
  bool store_note(const Digest& key, std::string_view text) const;  // NOLINT(modernize-use-nodiscard)

  /// Deletes the least recently used entries until the rest fit. Files that are not ours are left alone.
  void prune(uint64_t limit_bytes = kDefaultLimit) const;

 private:
  [[nodiscard]] std::optional<CompiledShader> read(const Digest& key) const;
  [[nodiscard]] bool write(const Digest& key, const CompiledShader& shader) const;

  std::filesystem::path folder_;
};

}  // namespace ortvk::gpu
