// Compiled shaders, and notes on devices, in a folder that other processes share and anything may have damaged.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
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

/// The entries that travel with a compiled model. Thread-safe.
class Bundle {
 public:
  using Entries = std::map<Digest, CompiledShader>;

  /// One that gathers every entry that is used.
  Bundle() = default;
  explicit Bundle(Entries entries) : entries_(std::move(entries)), gathers_(false) {}

  [[nodiscard]] bool gathers() const { return gathers_; }
  [[nodiscard]] std::optional<CompiledShader> find(const Digest& key) const;
  void add(const Digest& key, const CompiledShader& shader);
  /// Ends the gathering.
  Entries take();

 private:
  mutable std::mutex mutex_;
  Entries entries_;
  std::atomic<bool> gathers_ = true;
};

/// One checksummed file an entry, put in place by renaming. A failure to read or write is only a miss.
class DiskCache {
 public:
  static constexpr uint64_t kDefaultLimit = uint64_t{512} << 20;

  /// An empty path turns the cache off. Notes are looked for in the bundle first.
  DiskCache(std::filesystem::path folder = {},
            std::shared_ptr<Bundle> bundle = nullptr)  // NOLINT(google-explicit-constructor)
      : folder_(std::move(folder)), bundle_(std::move(bundle)) {}

  [[nodiscard]] Bundle* bundle() const { return bundle_.get(); }
  [[nodiscard]] bool gathers() const { return bundle_ && bundle_->gathers(); }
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
  std::shared_ptr<Bundle> bundle_;
};

}  // namespace ortvk::gpu
