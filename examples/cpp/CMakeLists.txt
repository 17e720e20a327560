# cmake -S examples/cpp -B build/example -DCMAKE_PREFIX_PATH="PLUGIN_PREFIX;ONNX_RUNTIME_PREFIX"

cmake_minimum_required(VERSION 3.25)
project(run_on_gpu LANGUAGES CXX)

find_package(onnxruntime_ep_vulkan CONFIG REQUIRED)

# Not every distribution of ONNX Runtime has a CMake package.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_cxx_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)
find_library(ONNXRUNTIME_LIBRARY onnxruntime REQUIRED)

add_executable(run_on_gpu run_on_gpu.cc)
target_compile_features(run_on_gpu PRIVATE cxx_std_17)
target_include_directories(run_on_gpu SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
target_link_libraries(run_on_gpu PRIVATE ${ONNXRUNTIME_LIBRARY})
# The plugin is loaded, not linked, so the program needs only its path.
target_compile_definitions(run_on_gpu PRIVATE PLUGIN_PATH="$<TARGET_FILE:onnxruntime_ep_vulkan::plugin>")
