// The small library through which Python lists devices and stores their tuning, without ONNX Runtime.
#include <map>
#include <string>
#include <vector>

#include "gpu/adapter/adapter.h"
#include "gpu/adapter/fit.h"
#include "gpu/adapter/tuned.h"
#include "gpu/adapter/tuning_json.h"
#include "provider/options.h"

namespace ortvk::provider {
namespace {

using Json = nlohmann::json;

Json describe(const gpu::Adapter& adapter) {
  return {{"id", adapter.id ? Json(*adapter.id) : Json()},
          {"name", adapter.name},
          {"pci_vendor_id", adapter.vendor_id},
          {"pci_device_id", adapter.device_id},
          {"type", to_string(adapter.type)},
          {"driver", adapter.driver},
          {"api_version", adapter.api_version},
          {"uuid", adapter.uuid},
          {"luid", adapter.luid},
          {"pci_address", adapter.pci_address},
          {"memory_bytes", adapter.memory_bytes},
          {"matrices", adapter.traits.capabilities.matrix.has_value()},
          {"float16", adapter.traits.capabilities.float16},
          {"float64", adapter.traits.capabilities.float64},
          {"int64", adapter.traits.capabilities.int64},
          {"dot_products", adapter.traits.capabilities.byte_dots != gpu::ByteDots::kNone},
          {"profile", adapter.traits.tuning.profile},
          {"unusable_reason", adapter.unusable_reason}};
}

std::string list_devices() {
  Json list = {{"problem", ""}, {"devices", Json::array()}};
  try {
    list["problem"] = gpu::adapters().problem;
    for (const gpu::Adapter& adapter : gpu::adapters().adapters) list["devices"].push_back(describe(adapter));
  } catch (const std::exception& error) {
    list["problem"] = error.what();
  }
  return list.dump(-1, ' ', true, Json::error_handler_t::replace);
}

Json tune(const Json& request) {
  const auto given = request.at("options").get<std::map<std::string, std::string>>();
  const int id = std::stoi(given.at("device_id"));
  std::map<std::string, std::string> entries;
  for (const auto& [key, value] : given) entries["ep.tune." + key] = value;
  const runtime::Options options = parse_options(entries, "tune", gpu::adapters().adapters, id);
  const gpu::Adapter& adapter = gpu::adapters().adapters.at(static_cast<size_t>(id));
  gpu::Traits traits = adapter.traits;
  for (const std::string& name : options.masks) mask(traits, name);
  const gpu::Tuning profile = traits.tuning;
  gpu::Choices choices = load_tuned(adapter, options.cache_dir, traits.tuning);

  std::vector<gpu::Measurement> measurements;
  for (const Json& each : request.at("measurements")) {
    measurements.push_back({each.at("problem"), each.at("cost"), each.at("time_us")});
  }
  const bool guesses_units = !adapter.knows_compute_units || profile.profile != adapter.traits.tuning.profile;
  const gpu::Tuning fitted = fit(profile, measurements, guesses_units);
  const double before = slowdown(traits.tuning, measurements);
  const double after = slowdown(fitted, measurements);
  if (after < before) traits.tuning = fitted;
  if (request.at("forget").get<bool>()) {
    traits.tuning = profile;
    choices.clear();
  }
  for (const auto& [problem, name] : request.at("choices").items()) choices[problem] = name;
  store_tuned(adapter, options.cache_dir, traits.tuning, choices);
  return {{"profile", profile.profile},
          {"tuning", traits.tuning},
          {"slowdown_before", before},
          {"slowdown_after", std::min(before, after)}};
}

}  // namespace
}  // namespace ortvk::provider

/// The text lasts as long as the library.
extern "C" const char* ort_vulkan_devices_json() {
  static const std::string kText = ortvk::provider::list_devices();
  return kText.c_str();
}

/// Takes provider `options`, `measurements` to fit, `choices` to add, and whether to `forget` what was stored. Gives
/// the tuning that sessions now get, or an `error`. The text lasts until the thread's next call.
extern "C" const char* ort_vulkan_tune_json(const char* request) {
  using ortvk::provider::Json;
  thread_local std::string text;
  Json reply;
  try {
    reply = ortvk::provider::tune(Json::parse(request));
  } catch (const std::exception& error) {
    reply = {{"error", error.what()}};
  }
  text = reply.dump(-1, ' ', true, Json::error_handler_t::replace);
  return text.c_str();
}
