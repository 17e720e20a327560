# Defines ortvk_headers (the header-only dependencies) and ortvk_glslang, from ORTVK_PREFIX, the system or conda-forge.

include(${CMAKE_CURRENT_LIST_DIR}/bundle.cmake)

find_package(Threads REQUIRED)

set(header_files
    glslang/Public/ShaderLang.h nlohmann/json.hpp onnxruntime_ep_c_api.h vk_mem_alloc.h vulkan/vulkan_core.h xxhash.h)

# Sets include_dirs and missing_headers. The arguments say where find_path looks.
function(find_headers)
  set(found "")
  set(missing "")
  foreach(header IN LISTS header_files)
    unset(folder)
    find_path(folder ${header} ${ARGN} PATH_SUFFIXES vma onnxruntime onnxruntime/core/session NO_CACHE)
    if(folder)
      list(APPEND found ${folder})
    else()
      list(APPEND missing ${header})
    endif()
  endforeach()
  list(REMOVE_DUPLICATES found)
  set(include_dirs ${found} PARENT_SCOPE)
  set(missing_headers ${missing} PARENT_SCOPE)
endfunction()

function(fetch_dependencies)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
  set(groups build)
  if(ORTVK_TESTS)
    list(APPEND groups test)
  endif()
  execute_process(COMMAND ${Python_EXECUTABLE} -m tools.conda ${prefix} ${groups}
                  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

# Older releases lack cooperative matrices, or keep the SPIR-V generator in a library of its own.
set(oldest_glslang 15)

set(prefix ${ORTVK_PREFIX})
if(NOT prefix)
  find_headers()
  find_package(glslang CONFIG QUIET)
  set(missing ${missing_headers})
  if(NOT glslang_VERSION VERSION_GREATER_EQUAL oldest_glslang)
    list(APPEND missing "glslang ${oldest_glslang} or newer")
  endif()
  list(JOIN missing ", " missing)
  if(missing AND ORTVK_FETCH AND LINUX)
    message(STATUS "The system lacks ${missing}: fetching the dependencies from conda-forge")
    set(prefix ${PROJECT_BINARY_DIR}/prefix)
    fetch_dependencies()
  elseif(missing)
    message(FATAL_ERROR "Not found: ${missing}. Install them, and name their folders in CMAKE_PREFIX_PATH.")
  endif()
endif()

if(prefix)
  find_headers(PATHS ${prefix}/include NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
  if(missing_headers)
    message(FATAL_ERROR "${prefix} lacks ${missing_headers}")
  endif()
endif()
add_library(ortvk_headers INTERFACE)
target_include_directories(ortvk_headers SYSTEM INTERFACE ${include_dirs})
target_compile_definitions(ortvk_headers INTERFACE XXH_INLINE_ALL=)

add_library(ortvk_glslang INTERFACE)
if(prefix AND LINUX AND NOT CMAKE_CROSSCOMPILING)
  # The test programs run with these copies. The plugin is only linked with them, and then redirected.
  copy_libraries(libraries ${PROJECT_BINARY_DIR}/tests glslang SPIRV-Tools-opt SPIRV-Tools)
  target_link_libraries(ortvk_glslang INTERFACE ${libraries})
  bundle_libraries(${libraries})
  return()
endif()

# A prefix's libraries are for the machine that fetched it, so any other build takes only its headers.
find_package(glslang CONFIG REQUIRED)
if(glslang_VERSION VERSION_LESS oldest_glslang)
  message(FATAL_ERROR "glslang ${glslang_VERSION} in ${glslang_DIR} is older than ${oldest_glslang}")
endif()
target_link_libraries(ortvk_glslang INTERFACE glslang::glslang)
set_source_files_properties(src/gpu/shaders/glsl.cc PROPERTIES
  INCLUDE_DIRECTORIES $<TARGET_PROPERTY:glslang::glslang,INTERFACE_INCLUDE_DIRECTORIES>)
