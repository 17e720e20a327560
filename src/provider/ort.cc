#include "provider/ort.h"

#include <locale>
#include <sstream>
#include <utility>

#include "ir/error.h"

namespace ortvk::provider {
namespace {

Runtime& current() {
  thread_local Runtime runtime;
  return runtime;
}

/// The options are longer than this with any C++ library: they hold a string and a hash map too.
constexpr size_t kBytesSearched = 64;

}  // namespace

RuntimeBound::RuntimeBound() : runtime_(current()) {}

void RuntimeBound::enter() const { current() = runtime_; }

void set_api(const OrtApi& api, const char* runtime_version) {
  char dot = 0;
  std::istringstream text(runtime_version);
  text.imbue(std::locale::classic());  // In the host's locale, a dot may group digits.
  text >> current().version.first >> dot >> current().version.second;
  current().api = &api;
  current().ep_api = api.GetEpApi();
}

const OrtApi& api() { return *current().api; }
const OrtEpApi& ep_api() { return *current().ep_api; }
bool runtime_is_at_least(int minor) { return current().version >= std::pair(1, minor); }

void check(OrtStatus* status) {
  if (const Owned<OrtStatus> error{status}) fail(api().GetErrorMessage(error.get()));
}

std::map<std::string, std::string> to_map(const OrtKeyValuePairs& pairs) {
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  size_t count = 0;
  api().GetKeyValuePairs(&pairs, &keys, &values, &count);
  std::map<std::string, std::string> entries;
  for (size_t i = 0; i < count; ++i) entries.emplace(keys[i], values[i]);
  return entries;
}

Owned<OrtKeyValuePairs> to_pairs(const std::map<std::string, std::string>& entries) {
  OrtKeyValuePairs* pairs = nullptr;
  api().CreateKeyValuePairs(&pairs);
  for (const auto& [key, value] : entries) api().AddKeyValuePair(pairs, key.c_str(), value.c_str());
  return Owned<OrtKeyValuePairs>(pairs);
}

std::optional<ir::DType> to_dtype(ONNXTensorElementDataType type) {
  using enum ir::DType;
  constexpr int kFloat8E8M0 = 26;  // Newer than the headers, and not ONNX's own number for it.
  static const std::map<int, ir::DType> kTypes = {
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL, kBool},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4, kI4},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT4, kU4},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8, kI8},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8, kU8},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16, kI16},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16, kU16},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32, kI32},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32, kU32},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64, kI64},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64, kU64},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16, kF16},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16, kBF16},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, kF32},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE, kF64},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FN, kF8E4M3FN},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FNUZ, kF8E4M3FNUZ},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2, kF8E5M2},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2FNUZ, kF8E5M2FNUZ},
      {kFloat8E8M0, kF8E8M0},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2, kU2},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2, kI2},
  };
  const auto found = kTypes.find(type);
  if (found == kTypes.end()) return std::nullopt;
  return found->second;
}

void log_warning(const OrtLogger& logger, const std::string& message) {
  check(api().Logger_LogMessage(&logger, ORT_LOGGING_LEVEL_WARNING, message.c_str(), ORT_FILE, __LINE__, "Vulkan"));
}

TerminateFlag::TerminateFlag() {
  const Owned<OrtRunOptions> options{get<OrtRunOptions*>(api().CreateRunOptions)};
  const auto* bytes = reinterpret_cast<const volatile unsigned char*>(options.get());
  for (size_t offset = 0; offset < kBytesSearched && !offset_; ++offset) {
    check(api().RunOptionsSetTerminate(options.get()));
    const bool is_set = bytes[offset] == 1;
    check(api().RunOptionsUnsetTerminate(options.get()));
    if (is_set && bytes[offset] == 0) offset_ = offset;
  }
}

const volatile bool* TerminateFlag::in(const OrtRunOptions* options) const {
  return options != nullptr && offset_ ? reinterpret_cast<const volatile bool*>(options) + *offset_ : nullptr;
}

}  // namespace ortvk::provider
