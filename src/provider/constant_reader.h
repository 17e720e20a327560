// Reads the bytes of a model's constants while it loads, external data straight from its file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "provider/ort.h"
#include "provider/supplied_initializers.h"

namespace ortvk::provider {

/// The bytes of a host tensor.
std::span<const std::byte> bytes_of(const OrtValue* tensor);

/// External tensors pass through one buffer, so the host holds at most one of them at a time.
class ConstantReader {
 public:
  /// The path is empty for a model that was loaded from memory. `supplied` may be null.
  ConstantReader(std::filesystem::path model_path, SuppliedInitializers* supplied)
      : model_path_(std::move(model_path)), supplied_(supplied) {}

  /// Returns exactly `size` bytes, which last until the next call.
  std::span<const std::byte> read(const OrtValueInfo* constant, int64_t size);

 private:
  [[nodiscard]] std::optional<std::filesystem::path> beside_model(const std::filesystem::path& location) const;
  std::span<const std::byte> read_file(const std::filesystem::path& path, int64_t offset, int64_t size);
  std::span<const std::byte> read_unchecked(const OrtValueInfo* constant, int64_t size);

  std::filesystem::path model_path_;
  SuppliedInitializers* supplied_;
  Owned<OrtValue> latest_supplied_;
  std::vector<std::byte> buffer_;
};

}  // namespace ortvk::provider
