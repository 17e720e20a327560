#include "provider/options.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <locale>
#include <optional>
#include <span>
#include <sstream>

#include "gpu/adapter/adapter.h"
#include "gpu/os.h"
#include "ir/error.h"

namespace ortvk::provider {
namespace {

enum class Preference : uint8_t { kDefault, kHighPerformance, kMinimumPower };
enum class Filter : uint8_t { kGpu, kNpu, kAny };

struct DeviceRequest {
  std::optional<int> device_id;
  Preference preference = Preference::kDefault;
  std::optional<Filter> filter;
};

using enum gpu::DeviceType;

bool passes(const gpu::Adapter& adapter, Filter filter) {
  return filter == Filter::kAny || (filter == Filter::kNpu) == (adapter.type == kAccelerator);
}

/// Lower is better.
std::ptrdiff_t rank(const gpu::Adapter& adapter, Preference preference) {
  constexpr std::array kFastest = {kDiscrete, kIntegrated, kVirtual, kAccelerator, kSoftware};
  constexpr std::array kThriftiest = {kAccelerator, kIntegrated, kDiscrete, kVirtual, kSoftware};
  if (preference == Preference::kDefault) return 0;
  const auto& order = preference == Preference::kMinimumPower ? kThriftiest : kFastest;
  return std::ranges::find(order, adapter.type) - order.begin();
}

std::string describe(const gpu::Adapter& adapter) {
  return cat("device ", adapter.id.value_or(-1), " (", adapter.name, ", ", adapter.type, ')');
}

std::string describe(std::span<const gpu::Adapter> adapters) {
  std::string text;
  for (const gpu::Adapter& adapter : adapters) {
    if (adapter.id) text += cat(text.empty() ? "" : ", ", describe(adapter));
  }
  return text;
}

/// Fails, saying what to pass, unless `adapters[picked]` meets the request. A `device_id` overrides the preference.
void check_device_choice(const DeviceRequest& request, std::span<const gpu::Adapter> adapters, int picked) {
  const gpu::Adapter& current = adapters[static_cast<size_t>(picked)];
  if (request.device_id && *request.device_id != picked) {
    fail("device_id is ", *request.device_id, ", but ONNX Runtime was given ", describe(current),
         ". Leave device_id out, or append the OrtEpDevice that has that id. There are: ", describe(adapters));
  }
  // Without a filter, a preference chooses among devices of the picked one's kind.
  const Filter filter = request.filter.value_or(current.type == kAccelerator ? Filter::kNpu : Filter::kGpu);
  const Preference preference = request.device_id ? Preference::kDefault : request.preference;
  const gpu::Adapter* best = passes(current, filter) ? &current : nullptr;
  for (const gpu::Adapter& adapter : adapters) {
    if (!adapter.id || !passes(adapter, filter)) continue;
    if (best == nullptr || rank(adapter, preference) < rank(*best, preference)) best = &adapter;
  }
  if (best == nullptr) {
    fail("no device passes device_filter=", filter == Filter::kNpu ? "npu" : "gpu",
         ". Pass device_filter=any to use one of: ", describe(adapters));
  }
  if (best != &current) {
    fail(passes(current, filter) ? "performance_preference" : "device_filter", " asks for ", describe(*best),
         ", but ONNX Runtime picked ", describe(current),
         ", as only device_id steers it. Pass device_id=", best->id.value_or(-1),
         ", or let onnxruntime_ep_vulkan.provider(...) work it out");
  }
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

std::string normalise(std::string_view text) {
  std::string word(trim(text));
  for (char& letter : word) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return word;
}

template <class Items, class Name>
std::string join(const Items& items, Name name) {
  std::string text;
  for (const auto& item : items) text += cat(text.empty() ? "" : ", ", std::invoke(name, item));
  return text;
}

/// Empty unless all of the text is one number that fits.
template <class Number>
std::optional<Number> read(std::string_view text, int base = 10) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

/// Apple's C++ library has no `from_chars` for these.
std::optional<double> read_real(std::string_view text) {
  if (text.starts_with('+') || text.find_first_not_of("0123456789.eE+-") != std::string_view::npos) return std::nullopt;
  std::istringstream stream{std::string(text)};
  stream.imbue(std::locale::classic());
  double number = 0;
  return stream >> number && stream.eof() ? std::optional(number) : std::nullopt;
}

/// Hexadecimal after 0x, and otherwise decimal.
std::optional<uint64_t> read_luid(std::string_view text) {
  return text.starts_with("0x") ? read<uint64_t>(text.substr(2), 16) : read<uint64_t>(text);
}

/// An option's value as it was typed.
struct Value {
  std::string_view key;
  std::string_view text;

  [[noreturn]] void reject(const std::string& valid) const {
    fail("invalid value '", text, "' for the Vulkan provider's option ", key, ". Valid values: ", valid);
  }

  template <class Meaning>
  [[nodiscard]] Meaning one_of(std::initializer_list<std::pair<std::string_view, Meaning>> choices) const {
    const std::string word = normalise(text);
    for (const auto& [name, meaning] : choices) {
      if (name == word) return meaning;
    }
    reject(join(choices, &std::pair<std::string_view, Meaning>::first));
  }

  [[nodiscard]] bool flag() const {
    return one_of<bool>({{"false", false}, {"true", true}, {"0", false}, {"1", true}});
  }

  template <class Number>
  [[nodiscard]] Number at_least(Number least) const {
    const std::string_view digits = trim(text);
    constexpr Number kMost = std::numeric_limits<Number>::max();
    std::optional<Number> number = read<Number>(digits);
    // Python passes 4e9 as 4000000000.0.
    if (const auto real = read_real(digits); !number && real && *real == std::floor(*real)) {
      if (std::abs(*real) < static_cast<double>(kMost)) number = static_cast<Number>(*real);
    }
    if (!number || *number < least) reject(cat("whole numbers from ", least, " to ", kMost));
    return *number;
  }

  /// What commas part, without spaces around it. Empty items are left out.
  [[nodiscard]] std::vector<std::string> items() const {
    std::vector<std::string> found;
    for (std::string_view rest = text; !rest.empty();) {
      const std::string_view item = rest.substr(0, rest.find(','));
      rest.remove_prefix(std::min(item.size() + 1, rest.size()));
      if (!trim(item).empty()) found.emplace_back(trim(item));
    }
    return found;
  }

  /// Absolute, as the working directory may change while the session lives.
  [[nodiscard]] std::filesystem::path path() const {
    const std::string_view typed = trim(text);
    const std::u8string utf8(typed.begin(), typed.end());
    if (utf8.empty()) return {};
    // No shell has seen the value, and nobody means a folder named ~.
    if (typed != "~" && !typed.starts_with("~/") && !typed.starts_with("~\\")) return std::filesystem::absolute(utf8);
    std::filesystem::path expanded = gpu::home_dir();
    if (expanded.empty()) reject("paths without ~, since there is no home folder");
    return std::filesystem::absolute(expanded += utf8.substr(1));
  }
};

struct Parsed {
  std::span<const gpu::Adapter> adapters;
  runtime::Options options;
  DeviceRequest device;
};

/// An index, or the LUID of one of the devices.
void parse_device_id(Value value, Parsed& parsed) {
  const std::string word = normalise(value.text);
  if (const auto number = read_luid(word); number && *number >= parsed.adapters.size()) {
    for (const gpu::Adapter& adapter : parsed.adapters) {
      if (adapter.id && read_luid(adapter.luid) == number) parsed.device.device_id = adapter.id;
    }
  }
  if (parsed.device.device_id) return;
  if (word.starts_with("0x")) value.reject("the index or the LUID of a device that `ort-vulkan devices` lists");
  parsed.device.device_id = value.at_least(0);
}

/// From KIND:FIRST or KIND:FIRST:TIMES.
gpu::Fault parse_fault(std::string_view text) {
  using enum gpu::Fault::Kind;
  const auto next_field = [&] {
    const Value field{"debug=fault", text.substr(0, text.find(':'))};
    text.remove_prefix(std::min(field.text.size() + 1, text.size()));
    return field;
  };
  gpu::Fault fault;
  fault.kind = next_field().one_of<gpu::Fault::Kind>({{"allocation", kAllocation},
                                                      {"pipeline", kPipeline},
                                                      {"recording", kRecording},
                                                      {"submission", kSubmission},
                                                      {"loss", kLoss}});
  fault.first = next_field().at_least<int64_t>(0);
  if (!text.empty()) fault.times = Value{"debug=fault", text}.at_least<int64_t>(1);
  return fault;
}

void parse_debug_word(const std::string& word, runtime::Options& options) {
  using Debug = runtime::DebugOptions;
  using Switch = std::pair<std::string_view, bool Debug::*>;
  constexpr std::array<Switch, 9> kSwitches = {{{"barrier_everywhere", &Debug::barrier_everywhere},
                                                {"check_barriers", &Debug::check_barriers},
                                                {"canaries", &Debug::canaries},
                                                {"exact_activations", &Debug::exact_activations},
                                                {"keep_blocks", &Debug::keep_blocks},
                                                {"list_candidates", &Debug::list_candidates},
                                                {"poison", &Debug::poison},
                                                {"print_graph", &Debug::print_graph},
                                                {"unchecked", &Debug::unchecked}}};
  const size_t equals = word.find('=');
  const std::string_view whole = word;
  const std::string_view key = equals == std::string::npos ? std::string_view() : trim(whole.substr(0, equals));
  const std::string_view argument = whole.substr(equals + 1);
  if (const auto found = std::ranges::find(kSwitches, word, &Switch::first); found != kSwitches.end()) {
    options.debug.*found->second = true;
  } else if (key == "drop_barrier") {
    options.debug.drop_barrier = Value{"debug=drop_barrier", argument}.at_least(0);
  } else if (key == "shorten") {
    options.debug.shorten = Value{"debug=shorten", argument}.at_least(0);
  } else if (key == "candidate") {
    options.debug.candidate = trim(argument);
  } else if (key == "fault") {
    options.debug.fault = parse_fault(argument);
  } else if (std::ranges::count(gpu::mask_names(), word) != 0) {
    options.masks.push_back(word);
  } else {
    Value{"debug", word}.reject(cat("a comma-separated list of ", join(kSwitches, &Switch::first),
                                    ", drop_barrier=N, shorten=N, candidate=NAME, fault=KIND:FIRST[:TIMES], ",
                                    join(gpu::mask_names(), std::identity())));
  }
}

void parse_debug(Value value, Parsed& parsed) {
  for (const std::string& word : value.items()) parse_debug_word(normalise(word), parsed.options);
}

struct Option {
  std::string_view key;
  void (*parse)(Value, Parsed&);
};

/// Applied in this order, so `fusion` overrides DirectML's key.
constexpr auto kOptions = std::to_array<Option>({
    {"device_id", parse_device_id},
    {"performance_preference",
     [](Value value, Parsed& parsed) {
       parsed.device.preference = value.one_of<Preference>({{"default", Preference::kDefault},
                                                            {"high_performance", Preference::kHighPerformance},
                                                            {"minimum_power", Preference::kMinimumPower}});
     }},
    {"device_filter",
     [](Value value, Parsed& parsed) {
       parsed.device.filter =
           value.one_of<Filter>({{"gpu", Filter::kGpu}, {"npu", Filter::kNpu}, {"any", Filter::kAny}});
     }},
    {"disable_metacommands",
     [](Value value, Parsed& parsed) {
       if (value.flag()) parsed.options.masks.emplace_back("no_matrices");
     }},
    {"precision",
     [](Value value, Parsed& parsed) {
       using Flag = bool runtime::Options::*;
       const Flag flag = value.one_of<Flag>({{"model", nullptr},
                                             {"fp16", &runtime::Options::half_precision},
                                             {"tf32", &runtime::Options::tf32_precision}});
       if (flag != nullptr) parsed.options.*flag = true;
     }},
    {"accumulate",
     [](Value value, Parsed& parsed) {
       parsed.options.half_sums = value.one_of<bool>({{"fp32", false}, {"fp16", true}});
     }},
    {"keep_awake", [](Value value, Parsed& parsed) { parsed.options.keep_awake_ms = value.at_least(0); }},
    {"cache_dir", [](Value value, Parsed& parsed) { parsed.options.cache_dir = value.path(); }},
    {"memory_limit", [](Value value, Parsed& parsed) { parsed.options.memory_limit = value.at_least<int64_t>(1); }},
    {"mirror_caches", [](Value value, Parsed& parsed) { parsed.options.keep_mirrors = value.flag(); }},
    {"mirror_inputs", [](Value value, Parsed& parsed) { parsed.options.mirrored_inputs = value.items(); }},
    {"report_path", [](Value value, Parsed& parsed) { parsed.options.report_path = value.path(); }},
    {"debug", parse_debug},
    {"ep.dml.disable_graph_fusion",
     [](Value value, Parsed& parsed) {
       if (value.flag()) parsed.options.fusion = gpu::Fusion::kNone;
     }},
    // Replay is always on, so the value need only be valid.
    {"ep.dml.enable_graph_capture", [](Value value, Parsed&) { static_cast<void>(value.flag()); }},
    {"ep.dml.enable_cpu_sync_spinning", [](Value value, Parsed& parsed) { parsed.options.spin = value.flag(); }},
    {"ep.dml.disable_memory_arena", [](Value value, Parsed& parsed) { parsed.options.keep_scratch = !value.flag(); }},
    {"fusion",
     [](Value value, Parsed& parsed) {
       parsed.options.fusion = value.one_of<gpu::Fusion>(
           {{"all", gpu::Fusion::kAll}, {"basic", gpu::Fusion::kBasic}, {"none", gpu::Fusion::kNone}});
     }},
});

bool is_option(std::string_view key) { return std::ranges::find(kOptions, key, &Option::key) != kOptions.end(); }

/// The values by option. Other `ep.dml.*` entries of the session are not ours to judge.
std::map<std::string, std::string_view, std::less<>> select(const std::map<std::string, std::string>& entries,
                                                            std::string_view provider_name) {
  const std::string prefix = cat("ep.", normalise(provider_name), '.');
  std::map<std::string, std::string_view, std::less<>> values;
  for (const auto& [typed_key, value] : entries) {
    const std::string entry = normalise(typed_key);
    if (entry.starts_with(prefix)) {
      const std::string key = normalise(entry.substr(prefix.size()));
      if (!is_option(key)) {
        fail("unknown option '", key, "' for the Vulkan provider. Valid options: ", join(kOptions, &Option::key));
      }
      values[key] = value;
    } else if (entry.starts_with("ep.dml.") && is_option(entry)) {
      values.emplace(entry, value);
    }
  }
  return values;
}

}  // namespace

runtime::Options parse_options(const std::map<std::string, std::string>& entries, std::string_view provider_name,
                               std::span<const gpu::Adapter> adapters, int device_id) {
  const auto values = select(entries, provider_name);
  Parsed parsed{.adapters = adapters};
  parsed.options.cache_dir = gpu::user_cache_dir();
  for (const auto& [key, parse] : kOptions) {
    if (const auto found = values.find(key); found != values.end()) parse({key, found->second}, parsed);
  }
  check_device_choice(parsed.device, adapters, device_id);
  return parsed.options;
}

}  // namespace ortvk::provider
