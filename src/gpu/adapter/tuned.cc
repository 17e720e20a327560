#include "gpu/adapter/tuned.h"

#include "gpu/adapter/tuning_json.h"
#include "ir/error.h"

namespace ortvk::gpu {

namespace {

/// Raise this with any change to what is stored, or to what a figure means.
constexpr int kFormatVersion = 2;

Digest key_of(const Adapter& adapter, const Tuning& tuning) {
  return note_key(adapter, cat("tuned ", kFormatVersion, ' ', tuning.profile));
}

}  // namespace

Choices load_tuned(const Adapter& adapter, const DiskCache& cache, Tuning& tuning) {
  const std::optional<std::string> note = cache.load_note(key_of(adapter, tuning));
  if (!note) return {};
  const auto stored = nlohmann::json::parse(*note);
  stored.at("tuning").get_to(tuning);
  return stored.at("choices").get<Choices>();
}

void store_tuned(const Adapter& adapter, const DiskCache& cache, const Tuning& tuning, const Choices& choices) {
  const nlohmann::json stored = {{"tuning", tuning}, {"choices", choices}};
  if (!cache.store_note(key_of(adapter, tuning), stored.dump())) {
    fail("the result cannot be stored: cache_dir must name a folder that can be written");
  }
}

}  // namespace ortvk::gpu
