#include "provider/constant_reader.h"

#include <algorithm>
#include <fstream>

#include "gpu/os.h"
#include "ir/error.h"
#include "provider/graph_view.h"

namespace ortvk::provider {
namespace {

namespace fs = std::filesystem;

std::string quoted(const fs::path& path) {
  const std::u8string text = path.u8string();
  return cat('\'', std::string(text.begin(), text.end()), '\'');
}

fs::path resolved(const fs::path& path) { return fs::weakly_canonical(gpu::any_length(path)); }

bool lies_in(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

}  // namespace

std::span<const std::byte> bytes_of(const OrtValue* tensor) {
  return {static_cast<const std::byte*>(get<const void*>(api().GetTensorData, tensor)),
          get<size_t>(api().GetTensorSizeInBytes, tensor)};
}

std::span<const std::byte> ConstantReader::read(const OrtValueInfo* constant, int64_t size) {
  try {
    const auto bytes = read_unchecked(constant, size);
    if (std::ssize(bytes) != size) fail("it has ", bytes.size(), " bytes, but its shape needs ", size);
    return bytes;
  } catch (const Error& error) {
    fail("cannot read initializer '", name_of(constant), "': ", error.what());
  }
}

std::span<const std::byte> ConstantReader::read_unchecked(const OrtValueInfo* constant, int64_t size) {
  if (supplied_ != nullptr) latest_supplied_ = supplied_->fetch(constant);
  if (latest_supplied_) return bytes_of(latest_supplied_.get());
  const Owned<OrtExternalInitializerInfo> external{
      get<OrtExternalInitializerInfo*>(api().ValueInfo_GetExternalInitializerInfo, constant)};
  if (external) {
    // Zero stands for a length that the model leaves out.
    const size_t length = api().ExternalInitializerInfo_GetByteSize(external.get());
    if (length != 0 && length != static_cast<size_t>(size)) {
      fail("its external data has ", length, " bytes, but its shape needs ", size);
    }
    // Whether a model may name a file anywhere else is the runtime's decision, so the runtime reads those.
    if (const auto path = beside_model(api().ExternalInitializerInfo_GetFilePath(external.get()))) {
      return read_file(*path, api().ExternalInitializerInfo_GetFileOffset(external.get()), size);
    }
  }
  return bytes_of(get<const OrtValue*>(api().ValueInfo_GetInitializerValue, constant));
}

std::optional<fs::path> ConstantReader::beside_model(const fs::path& location) const {
  if (model_path_.empty() || location.has_root_path()) return std::nullopt;
  const fs::path model = fs::absolute(model_path_);
  const fs::path path = resolved(model.parent_path() / location);
  // In a download cache the model and its data are both links into another folder.
  if (lies_in(path, resolved(model.parent_path())) || lies_in(path, resolved(model).parent_path())) {
    return path;
  }
  return std::nullopt;
}

std::span<const std::byte> ConstantReader::read_file(const fs::path& path, int64_t offset, int64_t size) {
  std::error_code error;
  const auto file_size = static_cast<int64_t>(fs::file_size(gpu::any_length(path), error));
  if (error) fail("its external data file ", quoted(path), " is missing or unreadable: ", error.message());
  if (offset < 0 || offset > file_size || size > file_size - offset) {
    fail("its external data file ", quoted(path), " is truncated: it has ", file_size, " bytes, and ", size,
         " are needed at offset ", offset);
  }
  if (std::ssize(buffer_) < size) {
    buffer_ = std::vector<std::byte>();  // Frees the old bytes before the new ones are allocated.
    buffer_.resize(static_cast<size_t>(size));
  }
  std::ifstream file(gpu::any_length(path), std::ios::binary);
  if (!file.seekg(offset).read(reinterpret_cast<char*>(buffer_.data()), size)) {
    fail("reading its external data file ", quoted(path), " failed");
  }
  return std::span(buffer_).first(static_cast<size_t>(size));
}

}  // namespace ortvk::provider
