# Defines, on request, the C++ tests under each sanitizer: ortvk_tests_<sanitizer>, with all of src/ instrumented, and
# ortvk_tests_<sanitizer>_short, with only the files that lock, start threads or handle raw memory.

set(address_flags -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
set(thread_flags -fsanitize=thread)

set(core_names
    block command_pool device device_memory disk_cache host_copy pipeline_cache queue recording timeline
    executable replay run_scope scratch_pool session_memory tensor_memory)
list(JOIN core_names "|" core_names)
set(core_pattern "/src/(gpu|runtime)/([a-z]+/)?(${core_names})\\.cc$")
set(rest_sources "")
foreach(room IN LISTS rooms)
  get_target_property(sources ortvk_${room} SOURCES)
  list(APPEND rest_sources ${sources})
endforeach()
list(REMOVE_ITEM rest_sources ${embedded_shaders})
set(core_sources ${rest_sources})
list(FILTER core_sources INCLUDE REGEX "${core_pattern}")
list(FILTER rest_sources EXCLUDE REGEX "${core_pattern}")

foreach(sanitizer address thread)
  foreach(part core rest)
    set(objects ortvk_${sanitizer}_${part})
    add_library(${objects} OBJECT EXCLUDE_FROM_ALL ${${part}_sources})
    target_link_libraries(${objects} PRIVATE ortvk_common)
    target_compile_options(${objects} PRIVATE -O0 -g1 ${${sanitizer}_flags})
    set_target_properties(${objects} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  endforeach()
  target_include_directories(ortvk_${sanitizer}_rest PRIVATE ${PROJECT_BINARY_DIR}/generated)

  foreach(program ortvk_tests_${sanitizer} ortvk_tests_${sanitizer}_short)
    add_test_program(${program} ${all_cases})
    # Instrumented objects come first, so the linker takes their copy of all that the tests and libraries also define.
    target_sources(${program} PRIVATE $<TARGET_OBJECTS:ortvk_${sanitizer}_core>)
    target_link_options(${program} PRIVATE ${${sanitizer}_flags})
    set_target_properties(${program} PROPERTIES EXCLUDE_FROM_ALL ON)
  endforeach()
  target_sources(ortvk_tests_${sanitizer} PRIVATE $<TARGET_OBJECTS:ortvk_${sanitizer}_rest>)
endforeach()

# glslang is built without type information, which UBSan's check of virtual calls would link against.
set_property(SOURCE ${PROJECT_SOURCE_DIR}/src/gpu/shaders/glsl.cc APPEND PROPERTY COMPILE_OPTIONS
             "$<$<STREQUAL:$<TARGET_PROPERTY:NAME>,ortvk_address_rest>:-fno-sanitize=vptr>")
