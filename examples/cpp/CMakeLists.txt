# cmake -S examples/cpp -B build/example -DCMAKE_PREFIX_PATH="PLUGIN_PREFIX;ONNX_RUNTIME_PREFIX"

cmake_minimum_required(VERSION 3.25)
project(run_on_gpu LANGUAGES CXX)

find_package(onnxruntime_ep_vulkan CONFIG REQUIRED)

# Not every distribution of ONNX Runtime has a CMake package.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_cxx_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)
find_library(ONNXRUNTIME_LIBRARY onnxruntime REQUIRED)

function(add_example name)
  add_executable(${name} ${name}.cc ${ARGN})
  target_compile_features(${name} PRIVATE cxx_std_17)
  target_include_directories(${name} SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
  target_link_libraries(${name} PRIVATE ${ONNXRUNTIME_LIBRARY})
  # The plugin is loaded, not linked, so the program needs only its path.
  target_compile_definitions(${name} PRIVATE PLUGIN_PATH="$<TARGET_FILE:onnxruntime_ep_vulkan::plugin>")
endfunction()

add_example(run_on_gpu)

find_path(VULKAN_INCLUDE_DIR vulkan/vulkan_raii.hpp)
if(LINUX AND VULKAN_INCLUDE_DIR)
  add_example(run_on_frame producer.cc)
  target_include_directories(run_on_frame SYSTEM PRIVATE ${VULKAN_INCLUDE_DIR})
  target_link_libraries(run_on_frame PRIVATE ${CMAKE_DL_LIBS})
endif()
