#include "gpu/shaders/disk_cache.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <fstream>
#include <span>
#include <string>
#include <system_error>

#include "gpu/os.h"
#include "ir/error.h"

namespace ortvk::gpu {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExtension = ".ortvk";
constexpr uint64_t kMaxEntryBytes = 64 << 20;

/// SPIR-V and then the driver's data follow.
struct Header {
  Digest checksum;  ///< Of all that follows it.
  Digest key;
  uint64_t spirv_words = 0;
};

Digest checksum(std::span<const std::byte> file) { return digest(file.subspan(sizeof(Digest))); }

fs::path entry_path(const fs::path& folder, const Digest& key) { return any_length(folder / cat(key, kExtension)); }

/// It has the entries' extension, so that one which a killed process left behind is pruned in its turn.
fs::path temporary_path(const fs::path& folder, const Digest& key) {
  static std::atomic<uint64_t> serial = 0;
  // Containers that share a folder can have the same process id.
  const auto now = std::chrono::system_clock::now().time_since_epoch().count();
  return any_length(folder / cat(key, '-', process_id(), '-', now, '-', serial++, kExtension));
}

}  // namespace

std::optional<CompiledShader> Bundle::find(const Digest& key) const {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(key);
  return found == entries_.end() ? std::nullopt : std::optional(found->second);
}

void Bundle::add(const Digest& key, const CompiledShader& shader) {
  const std::scoped_lock lock(mutex_);
  if (gathers_) entries_.emplace(key, shader);
}

Bundle::Entries Bundle::take() {
  const std::scoped_lock lock(mutex_);
  gathers_ = false;
  return std::exchange(entries_, {});
}

std::optional<CompiledShader> DiskCache::load(const Digest& key) const {
  std::optional<CompiledShader> entry = read(key);
  return entry && !entry->spirv.empty() ? std::move(entry) : std::nullopt;
}

void DiskCache::store(const Digest& key, const CompiledShader& shader) const { static_cast<void>(write(key, shader)); }

std::optional<std::string> DiskCache::load_note(const Digest& key) const {
  std::optional<CompiledShader> entry = bundle_ ? bundle_->find(key) : std::nullopt;
  if (!entry) entry = read(key);
  if (!entry) return std::nullopt;
  if (bundle_) bundle_->add(key, *entry);
  return std::string(reinterpret_cast<const char*>(entry->driver_data.data()), entry->driver_data.size());
}

bool DiskCache::store_note(const Digest& key, std::string_view text) const {
  const auto bytes = std::as_bytes(std::span(text));
  const CompiledShader entry{{}, {bytes.begin(), bytes.end()}};
  if (bundle_) bundle_->add(key, entry);
  return write(key, entry);
}

std::optional<CompiledShader> DiskCache::read(const Digest& key) const {
  if (!enabled()) return std::nullopt;
  const fs::path path = entry_path(folder_, key);
  std::error_code error;
  const uint64_t size = fs::file_size(path, error);
  if (error || size < sizeof(Header) || size > kMaxEntryBytes) return std::nullopt;
  std::vector<std::byte> file(size);
  if (!std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(file.data()), std::ssize(file))) {
    return std::nullopt;
  }

  Header header;
  std::memcpy(&header, file.data(), sizeof header);
  const auto body = std::span(file).subspan(sizeof header);
  if (header.checksum != checksum(file) || header.key != key || header.spirv_words > body.size() / sizeof(uint32_t)) {
    return std::nullopt;
  }
  CompiledShader shader;
  shader.spirv.resize(header.spirv_words);
  const size_t spirv_bytes = shader.spirv.size() * sizeof(uint32_t);
  std::copy_n(body.begin(), spirv_bytes, reinterpret_cast<std::byte*>(shader.spirv.data()));
  const auto driver_data = body.subspan(spirv_bytes);
  shader.driver_data.assign(driver_data.begin(), driver_data.end());
  fs::last_write_time(path, fs::file_time_type::clock::now(), error);
  return shader;
}

bool DiskCache::write(const Digest& key, const CompiledShader& shader) const {
  const auto spirv = std::as_bytes(std::span(shader.spirv));
  const size_t size = sizeof(Header) + spirv.size() + shader.driver_data.size();
  if (!enabled() || size > kMaxEntryBytes) return false;
  std::vector<std::byte> file(size);
  std::ranges::copy(shader.driver_data, std::ranges::copy(spirv, file.begin() + sizeof(Header)).out);
  Header header{{}, key, shader.spirv.size()};
  std::memcpy(file.data(), &header, sizeof header);
  header.checksum = checksum(file);
  std::memcpy(file.data(), &header, sizeof header);

  std::error_code error;
  fs::create_directories(any_length(folder_), error);
  const fs::path temporary = temporary_path(folder_, key);
  std::ofstream stream(temporary, std::ios::binary);
  stream.write(reinterpret_cast<const char*>(file.data()), std::ssize(file));
  stream.close();
  // On Windows this fails while another process reads the entry, which is then as good as ours.
  if (stream) fs::rename(temporary, entry_path(folder_, key), error);
  const bool is_stored = stream && !error;
  if (!is_stored) fs::remove(temporary, error);
  return is_stored;
}

void DiskCache::prune(uint64_t limit_bytes) const {
  if (!enabled()) return;
  struct Entry {
    fs::file_time_type used;
    uint64_t size;
    fs::path path;
  };
  std::vector<Entry> entries;
  uint64_t total = 0;
  std::error_code error;
  for (fs::directory_iterator file(any_length(folder_), error), end; !error && file != end; file.increment(error)) {
    if (file->path().extension() != kExtension) continue;
    std::error_code gone;
    const fs::path path = any_length(file->path());
    const uint64_t size = fs::file_size(path, gone);
    if (gone) continue;
    entries.push_back({{}, size, path});
    total += size;
  }
  if (total <= limit_bytes) return;
  for (Entry& entry : entries) entry.used = fs::last_write_time(entry.path, error);
  std::ranges::sort(entries, {}, &Entry::used);
  for (const Entry& entry : entries) {
    if (total <= limit_bytes) break;
    fs::remove(entry.path, error);
    total -= entry.size;
  }
}

}  // namespace ortvk::gpu
