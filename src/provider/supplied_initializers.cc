#include "provider/supplied_initializers.h"

#include <algorithm>
#include <span>

#include "ir/error.h"
#include "ir/shape.h"
#include "provider/graph_import.h"
#include "provider/graph_view.h"

namespace ortvk::provider {
namespace {

/// Protocol Buffers' encoding of an integer field, and of a field of bytes.
std::string varint(size_t value) {
  return value < 128 ? std::string(1, static_cast<char>(value)) : static_cast<char>(value | 128U) + varint(value >> 7U);
}
std::string field(size_t number, size_t value) { return varint(number * 8) + varint(value); }
std::string field(size_t number, const std::string& bytes) {
  return varint(number * 8 + 2) + varint(bytes.size()) + bytes;
}

/// An ONNX model whose output is an empty constant of this name.
std::string model_of(const std::string& name) {
  const std::string tensor = field(/*dims*/ 1, 0) + field(/*data_type*/ 2, 1) + field(/*name*/ 8, name);
  const std::string graph =
      field(/*name*/ 2, name) + field(/*initializer*/ 5, tensor) + field(/*output*/ 12, field(1, name));
  return field(/*ir_version*/ 1, 8) + field(/*graph*/ 7, graph) + field(/*opset_import*/ 8, field(/*version*/ 2, 17));
}

Owned<OrtValue> run_model_of(const std::string& name, const OrtSessionOptions* original) {
  const Owned<OrtSessionOptions> options{get<OrtSessionOptions*>(api().CloneSessionOptions, original)};
  check(api().SetSessionLogSeverityLevel(options.get(), ORT_LOGGING_LEVEL_FATAL));
  check(api().SetSessionGraphOptimizationLevel(options.get(), ORT_DISABLE_ALL));
  check(api().SetOptimizedModelFilePath(options.get(), ORT_TSTR("")));
  check(api().SetIntraOpNumThreads(options.get(), 1));
  check(api().DisableProfiling(options.get()));
  check(api().DisableCpuMemArena(options.get()));
  check(api().AddSessionConfigEntry(options.get(), SuppliedInitializers::kFetching, "1"));
  const std::map<std::string, std::string> usual{
      {"session.disable_cpu_ep_fallback", "0"}, {"session.load_model_format", "ONNX"}, {"ep.context_enable", "0"}};
  for (const auto& [key, value] : usual) check(api().AddSessionConfigEntry(options.get(), key.c_str(), value.c_str()));

  // A process has one environment, which this shares.
  const Owned<OrtEnv> environment{get<OrtEnv*>(api().CreateEnv, ORT_LOGGING_LEVEL_WARNING, "Vulkan")};
  const std::string model = model_of(name);
  const Owned<OrtSession> session{
      get<OrtSession*>(api().CreateSessionFromArray, environment.get(), model.data(), model.size(), options.get())};
  const char* output = name.c_str();
  return Owned<OrtValue>(get<OrtValue*>(api().Run, session.get(), nullptr, nullptr, nullptr, 0, &output, 1));
}

void expect_like(const OrtValue* value, const ops::ValueInfo& constant) {
  ONNXTensorElementDataType type{};
  const int64_t* sizes = nullptr;
  const auto rank = get<size_t>(api().GetTensorElementTypeAndShapeDataReference, value, &type, &sizes);
  const auto shape = constant.shape.value_or(std::vector<ops::Dimension>());
  if (to_dtype(type) != constant.type ||
      !std::ranges::equal(std::span(sizes, rank), shape, {}, {}, &ops::Dimension::size)) {
    fail("it must lie in host memory, and have the type and the shape of the model's");
  }
}

}  // namespace

SuppliedInitializers::SuppliedInitializers(const OrtSessionOptions* options)
    : options_(get<OrtSessionOptions*>(api().CloneSessionOptions, options)) {
  const Owned<OrtMemoryInfo> host{
      get<OrtMemoryInfo*>(api().CreateCpuMemoryInfo, OrtDeviceAllocator, OrtMemTypeDefault)};
  placeholder_.reset(get<OrtValue*>(api().CreateTensorWithDataAsOrtValue, host.get(), &nothing_, sizeof nothing_,
                                    nullptr, 0, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT));
}

bool SuppliedInitializers::has(const std::string& name) {
  const auto [entry, is_new] = known_.try_emplace(name);
  if (is_new) {
    entry->second = Owned<OrtStatus>(api().AddInitializer(options_.get(), name.c_str(), placeholder_.get())) != nullptr;
  }
  return entry->second;
}

Owned<OrtValue> SuppliedInitializers::fetch(const OrtValueInfo* constant) {
  const std::string name = name_of(constant);
  if (!has(name)) return nullptr;
  try {
    Owned<OrtValue> value = run_model_of(name, options_.get());
    expect_like(value.get(), import_value(constant));
    return value;
  } catch (const Error& error) {
    fail("the value from add_initializer cannot be used: ", error.what());
  }
}

}  // namespace ortvk::provider
