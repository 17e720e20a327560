# Defines ortvk_tests, every C++ unit test in one program, and on request ortvk_<room>_tests, which needs no room above.

set(tests_dir ${PROJECT_BINARY_DIR}/tests)
if(prefix)
  copy_libraries(gtest_libraries ${tests_dir} gtest_main gmock gtest)
else()
  find_package(GTest REQUIRED)
  set(gtest_libraries GTest::gtest_main GTest::gmock)
endif()

function(add_test_program name)
  add_executable(${name})
  target_link_libraries(${name} PRIVATE ${ARGN} ortvk_glslang ${gtest_libraries})
  target_link_options(${name} PRIVATE ${drop_unused_code})
  set_target_properties(${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${tests_dir} BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
endfunction()

# Prints the table of operators for the Python tests, so it is built with the libraries that they load.
add_executable(operator_table tests/cpp/operator_table.cc)
target_link_libraries(operator_table PRIVATE ortvk_ops)
target_link_options(operator_table PRIVATE ${drop_unused_code})
set_target_properties(operator_table PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${tests_dir})
add_dependencies(libraries operator_table)

# Libraries that stand in for drivers: two for the Python tests, and two for ./dev vendors.
if(prefix AND LINUX)
  foreach(name apu miscompiler spy xe_kernel)
    add_library(${name} MODULE tests/cpp/stand_ins/${name}.cc)
    target_link_libraries(${name} PRIVATE ortvk_headers ${CMAKE_DL_LIBS})
    set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${tests_dir})
  endforeach()
  target_include_directories(xe_kernel SYSTEM PRIVATE
    ${prefix}/x86_64-conda-linux-gnu/sysroot/usr/include/drm)
  set_target_properties(spy xe_kernel PROPERTIES EXCLUDE_FROM_ALL ON)
  add_dependencies(libraries apu miscompiler)
endif()

set(all_cases "")
foreach(room IN LISTS rooms)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS tests/cpp/${room}/*.cc)
  if(sources)
    add_library(ortvk_${room}_cases OBJECT ${sources})
    target_include_directories(ortvk_${room}_cases PRIVATE tests/cpp)
    target_link_libraries(ortvk_${room}_cases PUBLIC ortvk_${room})
    # Test bodies are long and run once: optimising them costs more than it saves.
    target_compile_options(ortvk_${room}_cases PRIVATE -O0)
    if(room STREQUAL "ir")
      target_precompile_headers(ortvk_ir_cases PRIVATE ${standard_headers} <gmock/gmock.h>)
    else()
      target_precompile_headers(ortvk_${room}_cases REUSE_FROM ortvk_ir_cases)
    endif()
    add_test_program(ortvk_${room}_tests ortvk_${room}_cases)
    set_target_properties(ortvk_${room}_tests PROPERTIES EXCLUDE_FROM_ALL ON)
    list(APPEND all_cases ortvk_${room}_cases)
  endif()
endforeach()

add_test_program(ortvk_tests ${all_cases})
include(cmake/sanitizers.cmake)
