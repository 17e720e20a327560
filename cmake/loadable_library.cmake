# Defines add_loadable_library, and the target `libraries` that builds all such.

add_custom_target(libraries)

# The host may hold other copies of what the library contains, so it exports nothing else.
function(export_only name)
  set(file ${PROJECT_BINARY_DIR}/generated/${name})
  if(WIN32)
    list(JOIN ARGN "\n" lines)
    file(CONFIGURE OUTPUT ${file}.def CONTENT "EXPORTS\n${lines}\n")
    target_sources(${name} PRIVATE ${file}.def)
  elseif(APPLE)
    list(JOIN ARGN "\n_" lines)
    file(CONFIGURE OUTPUT ${file}.exports CONTENT "_${lines}\n")
    target_link_options(${name} PRIVATE LINKER:-exported_symbols_list,${file}.exports)
    set_target_properties(${name} PROPERTIES LINK_DEPENDS ${file}.exports)
  else()
    file(CONFIGURE OUTPUT ${file}.version CONTENT "{ global: ${ARGN}; local: *; };\n")
    target_link_options(${name} PRIVATE LINKER:--version-script=${file}.version)
    set_target_properties(${name} PROPERTIES LINK_DEPENDS ${file}.version)
  endif()
endfunction()

# A library that is loaded at run time.
function(add_loadable_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK;EXPORTS")
  if(APPLE)
    # A module would be a bundle, and .NET and most packaging tools expect a .dylib.
    add_library(${name} SHARED ${arg_SOURCES})
  else()
    add_library(${name} MODULE ${arg_SOURCES})
  endif()
  target_link_libraries(${name} PRIVATE ${arg_LINK})
  target_link_options(${name} PRIVATE ${drop_unused_code})
  # The empty expression keeps Visual Studio and Xcode from adding a folder for each configuration.
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package_dir}$<0:>)
  add_dependencies(libraries ${name})
  export_only(${name} ${arg_EXPORTS})

  if(WIN32)
    set_target_properties(${name} PROPERTIES PREFIX "")
    if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
      # Windows has none of GCC's runtime libraries.
      target_link_options(${name} PRIVATE -static)
    endif()
  elseif(NOT APPLE)
    # Never unloaded: its thread-local objects have destructors, which glibc 2.17 would call after the code had gone.
    target_link_options(${name} PRIVATE LINKER:--no-undefined,-z,nodelete)
  endif()

  if(bundled_libraries)
    add_dependencies(${name} ortvk_bundle)
    set_property(TARGET ${name} APPEND PROPERTY LINK_DEPENDS ${renamed_symbols})
    # patchelf comes last, as some versions of strip damage its output.
    target_link_options(${name} PRIVATE $<$<CONFIG:Release>:-s>)
    set_target_properties(${name} PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
    add_custom_command(TARGET ${name} POST_BUILD COMMAND ${use_bundle} $<TARGET_FILE:${name}> VERBATIM)
  endif()
endfunction()
