// Runs a model on frames that a Vulkan program draws, and leaves the results in that program's memory, with no copy
// through the host. For Linux. The model has one input and one output of float32, and free dimensions are 1.
#include <onnxruntime_cxx_api.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <iostream>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "producer.h"

namespace {

// The runtime's numbers for Vulkan's opaque file descriptors, which its older headers do not name.
const auto kMemoryDescriptor = static_cast<OrtExternalMemoryHandleType>(3);
const auto kTimelineDescriptor = static_cast<OrtExternalSemaphoreType>(2);

constexpr uint64_t kFrames = 3;
constexpr uint64_t kPrintedValues = 8;

template <class Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

Ort::ConstEpDevice best_device(const Ort::Env& env) {
  for (const Ort::ConstEpDevice& device : env.GetEpDevices()) {
    if (std::string_view(device.EpName()) == "VulkanExecutionProvider") return device;
  }
  throw std::runtime_error("there is no usable Vulkan device");
}

/// A tensor's place in the shared memory.
struct Place {
  std::vector<int64_t> shape;
  uint64_t offset = 0;
  uint64_t count = 0;

  Place(const Ort::TypeInfo& type, uint64_t start) : shape(type.GetTensorTypeAndShapeInfo().GetShape()), offset(start) {
    std::replace(shape.begin(), shape.end(), int64_t{-1}, int64_t{1});
    count = std::accumulate(shape.begin(), shape.end(), uint64_t{1}, std::multiplies<>());
  }
  [[nodiscard]] uint64_t end() const { return offset + (count * sizeof(float)); }
};

void run(const char* model) {
  Ort::Env env;
  env.RegisterExecutionProviderLibrary("vulkan", PLUGIN_PATH);
  const Ort::ConstEpDevice device = best_device(env);
  Ort::SessionOptions settings;
  settings.AppendExecutionProvider_V2(env, {device}, std::unordered_map<std::string, std::string>());
  Ort::Session session(env, model, settings);

  const OrtInteropApi& interop = Ort::GetInteropApi();
  OrtExternalResourceImporter* importer = nullptr;
  Ort::ThrowOnError(interop.CreateExternalResourceImporterForDevice(device, &importer));
  const Owned<OrtExternalResourceImporter> owned_importer(importer, interop.ReleaseExternalResourceImporter);
  bool shares_timeline = false;
  Ort::ThrowOnError(interop.CanImportSemaphore(importer, kTimelineDescriptor, &shares_timeline));
  std::cout << "Waits on: " << (shares_timeline ? "the GPU" : "the host") << '\n';

  const Place frame(session.GetInputTypeInfo(0), 0);
  const Place result(session.GetOutputTypeInfo(0), frame.end());
  Producer producer(device.EpMetadata().GetValue("uuid"), result.end(), shares_timeline);

  // The descriptors stay ours.
  const intptr_t memory_file = producer.export_memory();
  const OrtExternalMemoryDescriptor shared{ORT_API_VERSION, kMemoryDescriptor, reinterpret_cast<void*>(memory_file),
                                           producer.size(), 0};
  OrtExternalMemoryHandle* memory = nullptr;
  Ort::ThrowOnError(interop.ImportMemory(importer, &shared, &memory));
  const Owned<OrtExternalMemoryHandle> owned_memory(memory, interop.ReleaseExternalMemoryHandle);
  close(static_cast<int>(memory_file));

  OrtExternalSemaphoreHandle* timeline = nullptr;
  if (shares_timeline) {
    const intptr_t file = producer.export_timeline();
    const OrtExternalSemaphoreDescriptor described{ORT_API_VERSION, kTimelineDescriptor, reinterpret_cast<void*>(file)};
    Ort::ThrowOnError(interop.ImportSemaphore(importer, &described, &timeline));
    close(static_cast<int>(file));
  }
  const Owned<OrtExternalSemaphoreHandle> owned_timeline(timeline, interop.ReleaseExternalSemaphoreHandle);

  const auto tensor_at = [&](const Place& place) {
    const OrtExternalTensorDescriptor described{ORT_API_VERSION, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,
                                                place.shape.data(), place.shape.size(), place.offset};
    OrtValue* value = nullptr;
    Ort::ThrowOnError(interop.CreateTensorFromMemory(importer, memory, &described, &value));
    return Ort::Value(value);
  };
  Ort::IoBinding binding(session);
  binding.BindInput(session.GetInputNames().at(0).c_str(), tensor_at(frame));
  binding.BindOutput(session.GetOutputNames().at(0).c_str(), tensor_at(result));

  Ort::SyncStream stream = device.CreateSyncStream();
  Ort::RunOptions options;
  options.SetSyncStream(stream);
  if (shares_timeline) options.AddConfigEntry("disable_synchronize_execution_providers", "1");
  for (uint64_t number = 1; number <= kFrames; ++number) {
    const uint64_t drawn = (2 * number) - 1;
    const uint64_t computed = 2 * number;
    producer.draw(frame.end(), static_cast<float>(number), drawn);
    if (shares_timeline) {
      Ort::ThrowOnError(interop.WaitSemaphore(importer, timeline, stream, drawn));
      session.Run(options, binding);
      Ort::ThrowOnError(interop.SignalSemaphore(importer, timeline, stream, computed));
    } else {
      producer.wait_on_host(drawn);
      session.Run(options, binding);
      binding.SynchronizeOutputs();
      producer.signal_on_host(computed);
    }
    std::cout << "Frame " << number << ':';
    for (const float value : producer.read(result.offset, std::min(result.count, kPrintedValues), computed))
      std::cout << ' ' << value;
    std::cout << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: run_on_frame MODEL.onnx\n";
    return 2;
  }
  try {
    run(argv[1]);
  } catch (const std::exception& error) {
    std::cerr << "run_on_frame: " << error.what() << '\n';
    return 1;
  }
}
