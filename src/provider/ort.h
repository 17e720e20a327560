// ONNX Runtime's C API, and the two translations at its boundary: statuses to exceptions and back.
#pragma once

#include <onnxruntime_c_api.h>

#include <cstddef>
#include <exception>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "ir/dtype.h"

namespace ortvk::provider {

/// A copy of ONNX Runtime. A process can hold several: Python's onnxruntime and onnxruntime-genai each bring one.
struct Runtime {
  const OrtApi* api = nullptr;
  const OrtEpApi* ep_api = nullptr;
  std::pair<int, int> version;
};

/// The base of an object that has callbacks. It remembers the runtime that it was made for.
class RuntimeBound {
 public:
  RuntimeBound();
  /// Makes that runtime the calling thread's, which the functions below refer to.
  void enter() const;

 private:
  Runtime runtime_;
};

/// Called by the entry point before anything else here.
void set_api(const OrtApi& api, const char* runtime_version);
const OrtApi& api();
const OrtEpApi& ep_api();
/// Whether the runtime is of version 1.`minor` or newer.
bool runtime_is_at_least(int minor);

/// Throws the status's message, if there is a status.
void check(OrtStatus* status);

/// Runs the body of a callback. The code is always `ORT_FAIL`: on `ORT_EP_FAIL` Python would move to the CPU.
template <class Body>
OrtStatus* with_status(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    return api().CreateStatus(ORT_FAIL, error.what());
  } catch (...) {
    return api().CreateStatus(ORT_FAIL, "unknown exception in the Vulkan provider");
  }
}

/// The same, for a callback that the runtime passes its `Object` as one of that object's bases.
template <class Object, class Base, class Body>
OrtStatus* with_status(Base* self, const Body& body) noexcept {
  auto& object = *static_cast<Object*>(self);
  object.enter();
  return with_status([&] { body(object); });
}

/// Calls a function of the API whose last parameter receives its result.
template <class Result, class Function, class... Arguments>
Result get(Function function, Arguments... arguments) {
  Result result{};
  check(function(arguments..., &result));
  return result;
}

struct Release {
  void operator()(OrtEnv* environment) const { api().ReleaseEnv(environment); }
  void operator()(OrtExternalInitializerInfo* info) const { api().ReleaseExternalInitializerInfo(info); }
  void operator()(OrtHardwareDevice* device) const { ep_api().ReleaseHardwareDevice(device); }
  void operator()(OrtKernelDef* definition) const { ep_api().ReleaseKernelDef(definition); }
  void operator()(OrtKernelDefBuilder* builder) const { ep_api().ReleaseKernelDefBuilder(builder); }
  void operator()(OrtKernelRegistry* registry) const { ep_api().ReleaseKernelRegistry(registry); }
  void operator()(OrtKeyValuePairs* pairs) const { api().ReleaseKeyValuePairs(pairs); }
  void operator()(OrtMemoryInfo* info) const { api().ReleaseMemoryInfo(info); }
  void operator()(OrtNode* node) const { api().ReleaseNode(node); }
  void operator()(OrtOpAttr* attribute) const { api().ReleaseOpAttr(attribute); }
  void operator()(OrtRunOptions* options) const { api().ReleaseRunOptions(options); }
  void operator()(OrtSession* session) const { api().ReleaseSession(session); }
  void operator()(OrtSessionOptions* options) const { api().ReleaseSessionOptions(options); }
  void operator()(OrtStatus* status) const { api().ReleaseStatus(status); }
  void operator()(OrtValue* value) const { api().ReleaseValue(value); }
};

template <class Object>
using Owned = std::unique_ptr<Object, Release>;

std::map<std::string, std::string> to_map(const OrtKeyValuePairs& pairs);
Owned<OrtKeyValuePairs> to_pairs(const std::map<std::string, std::string>& entries);

/// Absent for the types that no kernel handles, such as strings.
std::optional<ir::DType> to_dtype(ONNXTensorElementDataType type);

void log_warning(const OrtLogger& logger, const std::string& message);

/// Finds the flag that `RunOptions.terminate` sets, which the runtime has no function to read.
class TerminateFlag {
 public:
  /// Sets and clears the flag in options of its own, and sees which byte follows.
  TerminateFlag();

  /// Null without options, or if the runtime keeps the flag in some other way. Another thread may set it at any time.
  [[nodiscard]] const volatile bool* in(const OrtRunOptions* options) const;

 private:
  std::optional<size_t> offset_;
};

}  // namespace ortvk::provider
