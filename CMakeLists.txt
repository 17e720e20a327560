cmake_minimum_required(VERSION 3.25)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS pyproject.toml)
project(onnxruntime_ep_vulkan VERSION ${version} LANGUAGES CXX)

option(ORTVK_TESTS "Build the C++ unit tests" OFF)
set(ORTVK_PREFIX "" CACHE PATH "A conda-forge prefix with the dependencies; empty to use the system's or fetch them")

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

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffunction-sections -fdata-sections)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  add_compile_options(-fno-semantic-interposition)
endif()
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

# One static library a room, from the bottom up. Each links the one below it.
set(rooms ir gpu kernels passes ops runtime provider)
set(device_list_source ${PROJECT_SOURCE_DIR}/src/provider/device_list_export.cc)
set(below ortvk_common)
foreach(room IN LISTS rooms)
  file(GLOB_RECURSE ${room}_sources CONFIGURE_DEPENDS src/${room}/*.cc)
  set(sources ${${room}_sources})
  list(REMOVE_ITEM sources ${device_list_source})
  if(room STREQUAL "kernels" AND sources)
    list(APPEND sources ${embedded_shaders})
  endif()
  if(sources)
    add_library(ortvk_${room} STATIC ${sources})
    target_link_libraries(ortvk_${room} PUBLIC ${below})
  else()
    add_library(ortvk_${room} INTERFACE)
    target_link_libraries(ortvk_${room} INTERFACE ${below})
  endif()
  set(below ortvk_${room})
endforeach()

file(GLOB families CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src/ops/families src/ops/families/*.cc)
list(TRANSFORM families REPLACE "(.+)\\.cc" "ORTVK_FAMILY(\\1)\n")
list(JOIN families "" families)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/ops/families.inc CONTENT "${families}")
target_include_directories(ortvk_ops PRIVATE ${PROJECT_BINARY_DIR}/generated)

add_custom_target(libraries)

# A library of the Python package. It exports only EXPORTS: the host process may hold other copies of what it contains.
function(add_package_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK;EXPORTS")
  add_library(${name} MODULE ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LINK})
  set(script ${PROJECT_BINARY_DIR}/generated/${name}.version)
  file(CONFIGURE OUTPUT ${script} CONTENT "{ global: ${arg_EXPORTS}; local: *; };\n")
  target_link_options(${name} PRIVATE LINKER:--version-script=${script},--no-undefined,--gc-sections)
  set_target_properties(${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${package_dir} LINK_DEPENDS ${script} BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
  install(TARGETS ${name} LIBRARY DESTINATION ${package})
  add_dependencies(libraries ${name})
endfunction()

if(device_list_source IN_LIST provider_sources)
  add_package_library(ort_vulkan_devices SOURCES ${device_list_source} LINK ortvk_gpu EXPORTS ort_vulkan_devices_json)
  list(REMOVE_ITEM provider_sources ${device_list_source})
endif()
if(provider_sources)
  add_package_library(onnxruntime_ep_vulkan
    SOURCES $<TARGET_OBJECTS:ortvk_provider> LINK ortvk_runtime ortvk_glslang EXPORTS CreateEpFactories ReleaseEpFactory)
endif()

if(ORTVK_TESTS)
  include(cmake/tests.cmake)
endif()
