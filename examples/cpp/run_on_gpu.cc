// Runs a model on the Vulkan provider, with its inputs and outputs kept on the GPU from run to run.
// The inputs and the first output must be float32. Inputs are filled with 0, 1, 2, ..., and free dimensions are 1.
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <iostream>
#include <numeric>
#include <stdexcept>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace {

constexpr int kRuns = 10;
constexpr size_t kPrintedValues = 8;

/// The provider lists its devices best first.
Ort::ConstEpDevice best_device(const Ort::Env& env) {
  for (const Ort::ConstEpDevice& device : env.GetEpDevices()) {
    if (std::string_view(device.EpName()) == "VulkanExecutionProvider") return device;
  }
  throw std::runtime_error("there is no usable Vulkan device");
}

/// Copies a tensor into new memory from `allocator`: to the GPU, or back.
Ort::Value copy(const Ort::Env& env, const Ort::Value& source, OrtAllocator* allocator) {
  const auto info = source.GetTensorTypeAndShapeInfo();
  const std::vector<int64_t> shape = info.GetShape();
  Ort::Value result = Ort::Value::CreateTensor(allocator, shape.data(), shape.size(), info.GetElementType());
  const OrtValue* from = source;
  OrtValue* to = result;
  Ort::ThrowOnError(Ort::GetApi().CopyTensors(env, &from, &to, nullptr, 1));
  return result;
}

Ort::Value make_input(const Ort::TypeInfo& type, OrtAllocator* host) {
  std::vector<int64_t> shape = type.GetTensorTypeAndShapeInfo().GetShape();
  std::replace(shape.begin(), shape.end(), int64_t{-1}, int64_t{1});
  Ort::Value input = Ort::Value::CreateTensor<float>(host, shape.data(), shape.size());
  float* values = input.GetTensorMutableData<float>();
  std::iota(values, values + input.GetTensorTypeAndShapeInfo().GetElementCount(), 0.0F);
  return input;
}

void print(const Ort::Value& tensor) {
  const auto info = tensor.GetTensorTypeAndShapeInfo();
  if (info.GetElementType() != ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT)
    throw std::runtime_error("the output is not float32");
  std::cout << "Output:";
  for (size_t i = 0; i < std::min(info.GetElementCount(), kPrintedValues); ++i) {
    std::cout << ' ' << tensor.GetTensorData<float>()[i];
  }
  std::cout << '\n';
}

void run(const std::filesystem::path& model) {
  Ort::Env env;
  env.RegisterExecutionProviderLibrary("vulkan", std::filesystem::path(PLUGIN_PATH).native());
  const Ort::ConstEpDevice device = best_device(env);
  std::cout << "Device: " << device.EpMetadata().GetValue("Description") << '\n';

  Ort::SessionOptions settings;
  const std::unordered_map<std::string, std::string> options = {{"precision", "model"}};
  settings.AppendExecutionProvider_V2(env, {device}, options);
  Ort::Session session(env, model.c_str(), settings);

  const Ort::ConstMemoryInfo gpu_memory = device.GetMemoryInfo(OrtDeviceMemoryType_DEFAULT);
  const Ort::UnownedAllocator gpu = env.GetSharedAllocator(gpu_memory);
  const Ort::AllocatorWithDefaultOptions host;

  // Each input is uploaded once. An output that is bound to a memory stays in it.
  Ort::IoBinding binding(session);
  const std::vector<std::string> inputs = session.GetInputNames();
  for (size_t i = 0; i < inputs.size(); ++i) {
    binding.BindInput(inputs[i].c_str(), copy(env, make_input(session.GetInputTypeInfo(i), host), gpu));
  }
  for (const std::string& name : session.GetOutputNames()) binding.BindOutput(name.c_str(), gpu_memory);

  session.Run(Ort::RunOptions(), binding);  // The first run may compile.
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < kRuns; ++i) session.Run(Ort::RunOptions(), binding);
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  std::cout << "Time: " << time.count() / kRuns << " ms a run\n";

  const std::vector<Ort::Value> outputs = binding.GetOutputValues();
  const bool on_gpu = outputs.front().GetTensorMemoryInfo().GetDeviceType() != OrtMemoryInfoDeviceType_CPU;
  std::cout << "Kept on: " << (on_gpu ? "the GPU" : "the host") << '\n';
  print(copy(env, outputs.front(), host));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: run_on_gpu MODEL.onnx\n";
    return 2;
  }
  try {
    run(argv[1]);
  } catch (const std::exception& error) {
    std::cerr << "run_on_gpu: " << error.what() << '\n';
    return 1;
  }
}
