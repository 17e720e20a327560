# Defines ortvk_headers (the header-only dependencies) and ortvk_glslang, from ORTVK_PREFIX, the system or conda-forge.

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

# Copies shared libraries out of the prefix, under the names that the loader asks for, and lists the copies in `result`.
# Where they lie, their own search path would bring in the prefix's libstdc++, which users do not have.
function(copy_libraries result folder)
  set(copies "")
  foreach(name IN LISTS ARGN)
    set(original ${prefix}/lib/lib${name}.so)
    execute_process(COMMAND ${CMAKE_COMMAND} -E env LC_ALL=C ${CMAKE_OBJDUMP} -p ${original}
                    OUTPUT_VARIABLE dump COMMAND_ERROR_IS_FATAL ANY)
    string(REGEX MATCH "SONAME +([^\n]+)" _ "${dump}")
    configure_file(${original} ${folder}/${CMAKE_MATCH_1} COPYONLY)
    list(APPEND copies ${folder}/${CMAKE_MATCH_1})
  endforeach()
  set(${result} ${copies} PARENT_SCOPE)
endfunction()

set(prefix ${ORTVK_PREFIX})
if(NOT prefix)
  find_headers()
  if(NOT missing_headers)
    # Older releases lack cooperative matrices, or keep the SPIR-V generator in a library of its own.
    find_package(glslang 15 CONFIG QUIET)
  endif()
  if(NOT glslang_FOUND)
    set(prefix ${PROJECT_BINARY_DIR}/prefix)
    message(STATUS "The system lacks some dependencies: fetching them from conda-forge")
    find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
    set(groups build)
    if(ORTVK_TESTS)
      list(APPEND groups test)
    endif()
    execute_process(COMMAND ${Python_EXECUTABLE} -m tools.conda ${prefix} ${groups}
                    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMAND_ERROR_IS_FATAL ANY)
  endif()
endif()

add_library(ortvk_glslang INTERFACE)
if(prefix)
  find_headers(PATHS ${prefix}/include NO_DEFAULT_PATH)
  if(missing_headers)
    message(FATAL_ERROR "${prefix} lacks ${missing_headers}")
  endif()
  copy_libraries(glslang_libraries ${package_dir} glslang glslang-default-resource-limits SPIRV-Tools-opt SPIRV-Tools)
  target_link_libraries(ortvk_glslang INTERFACE ${glslang_libraries})
  install(PROGRAMS ${glslang_libraries} DESTINATION ${package})
  install(DIRECTORY ${prefix}/third_party_licenses DESTINATION ${package} OPTIONAL)
else()
  target_link_libraries(ortvk_glslang INTERFACE glslang::glslang glslang::glslang-default-resource-limits)
endif()

add_library(ortvk_headers INTERFACE)
target_include_directories(ortvk_headers SYSTEM INTERFACE ${include_dirs})
target_compile_definitions(ortvk_headers INTERFACE XXH_INLINE_ALL=)
