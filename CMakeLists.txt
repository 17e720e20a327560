cmake_minimum_required(VERSION 3.25)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS pyproject.toml)
project(onnxruntime_ep_vulkan VERSION ${version} LANGUAGES CXX)

option(ORTVK_FETCH "Fetch the dependencies from conda-forge if the system lacks one" ON)
set(ORTVK_SHIPPED_FILES "" CACHE PATH "A folder whose content is installed beside the plugin, such as MoltenVK")

# Only ./dev sets these.
option(ORTVK_TESTS "Build the C++ unit tests" OFF)
set(ORTVK_PREFIX "" CACHE PATH "A conda-forge prefix that has the dependencies")
mark_as_advanced(ORTVK_TESTS ORTVK_PREFIX)

if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The type of build" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_OPTIMIZE_DEPENDENCIES ON)

# The build tree holds the libraries as the wheel does, so that both load the same way.
set(package onnxruntime_ep_vulkan)
set(package_dir ${PROJECT_BINARY_DIR}/site/${package})

include(cmake/dependencies.cmake)

include(cmake/compilers.cmake)

add_library(ortvk_common INTERFACE)
target_include_directories(ortvk_common INTERFACE src)
target_compile_definitions(ortvk_common INTERFACE ORTVK_VERSION="${PROJECT_VERSION}")
target_link_libraries(ortvk_common INTERFACE ortvk_headers Threads::Threads ${CMAKE_DL_LIBS})

file(GLOB_RECURSE shaders CONFIGURE_DEPENDS src/kernels/*.glsl src/kernels/*.comp)
set(embedded_shaders ${PROJECT_BINARY_DIR}/generated/shader_files.cc)
add_custom_command(
  OUTPUT ${embedded_shaders}
  COMMAND ${CMAKE_COMMAND} "-DSHADERS=${shaders}" -DOUTPUT=${embedded_shaders}
          -P ${PROJECT_SOURCE_DIR}/cmake/embed_shaders.cmake
  DEPENDS ${shaders} cmake/embed_shaders.cmake cmake/shader_files.cc.in
  COMMENT "Embedding the shaders"
  VERBATIM)

# Much of a compile goes into reading these.
set(standard_headers
    <algorithm> <array> <filesystem> <functional> <map> <memory> <mutex> <numeric> <optional> <ranges> <set> <span>
    <sstream> <string> <unordered_map> <variant> <vector>)

# One static library a room, from the bottom up. Each links the one below it.
set(rooms ir gpu kernels passes ops runtime provider)
set(python_exports ${PROJECT_SOURCE_DIR}/src/provider/python_exports.cc)
set(below ortvk_common)
foreach(room IN LISTS rooms)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${room}/*.cc)
  list(REMOVE_ITEM sources ${python_exports})
  if(room STREQUAL "kernels")
    list(APPEND sources ${embedded_shaders})
  endif()
  add_library(ortvk_${room} STATIC ${sources})
  target_link_libraries(ortvk_${room} PUBLIC ${below})
  if(room STREQUAL "ir")
    target_precompile_headers(ortvk_ir PRIVATE ${standard_headers})
  else()
    target_precompile_headers(ortvk_${room} REUSE_FROM ortvk_ir)
  endif()
  set(below ortvk_${room})
endforeach()

file(GLOB families CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src/ops/families src/ops/families/*.cc)
list(TRANSFORM families REPLACE "(.+)\\.cc" "ORTVK_FAMILY(\\1)\n")
list(JOIN families "" families)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/ops/families.inc CONTENT "${families}")
target_include_directories(ortvk_ops PRIVATE ${PROJECT_BINARY_DIR}/generated)

include(cmake/loadable_library.cmake)
add_loadable_library(ort_vulkan_devices
  SOURCES ${python_exports} src/provider/options.cc LINK ortvk_gpu EXPORTS ort_vulkan_devices_json ort_vulkan_tune_json)
add_loadable_library(onnxruntime_ep_vulkan
  SOURCES $<TARGET_OBJECTS:ortvk_provider> LINK ortvk_runtime ortvk_glslang EXPORTS CreateEpFactories ReleaseEpFactory)

include(cmake/install.cmake)
if(ORTVK_TESTS)
  include(cmake/tests.cmake)
endif()
