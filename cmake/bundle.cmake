# Ships conda-forge's shared libraries beside the plugin, in a form that cannot clash with other copies in the process.
#
# A new file name is not enough: the loader would still bind the plugin to a glslang that the host has linked, and the
# host to ours. So every symbol that a bundled library defines is renamed too, in the library and in all that use it.

set(private_prefix ortvk_)
set(renamed_symbols ${PROJECT_BINARY_DIR}/generated/renamed_symbols.txt)

function(soname_of result library)
  execute_process(COMMAND ${CMAKE_COMMAND} -E env LC_ALL=C ${CMAKE_OBJDUMP} -p ${library}
                  OUTPUT_VARIABLE dump COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCH "SONAME +([^\n]+)" _ "${dump}")
  set(${result} ${CMAKE_MATCH_1} PARENT_SCOPE)
endfunction()

# Copies shared libraries out of the prefix, under the names that the loader asks for, and lists the copies in `result`.
# Where they lie, their own search path would bring in the prefix's libstdc++, which users do not have.
function(copy_libraries result folder)
  set(copies "")
  foreach(name IN LISTS ARGN)
    soname_of(soname ${prefix}/lib/lib${name}.so)
    configure_file(${prefix}/lib/lib${name}.so ${folder}/${soname} COPYONLY)
    list(APPEND copies ${folder}/${soname})
  endforeach()
  set(${result} ${copies} PARENT_SCOPE)
endfunction()

function(find_patchelf)
  # pip puts it beside ninja, in a folder that need not be on the path.
  cmake_path(GET CMAKE_MAKE_PROGRAM PARENT_PATH scripts)
  find_program(patchelf patchelf HINTS ${scripts} NO_CACHE)
  execute_process(COMMAND ${patchelf} --help OUTPUT_VARIABLE help ERROR_VARIABLE help)
  if(NOT help MATCHES "--rename-dynamic-symbols")
    message(FATAL_ERROR "Bundling glslang needs patchelf 0.18 or newer: pip install patchelf")
  endif()
  set(patchelf ${patchelf} PARENT_SCOPE)
endfunction()

function(write_renamed_symbols)
  execute_process(COMMAND ${CMAKE_NM} --dynamic --defined-only --portability ${ARGN}
                  OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
  # A line is "name[@version] type address size". The type A marks the name of a version.
  string(REGEX MATCHALL "\n[^ \n]+ [^A] " symbols "\n${listing}")
  list(TRANSFORM symbols REPLACE "^\n([^ @]+).*" "\\1 ${private_prefix}\\1\n")
  list(REMOVE_DUPLICATES symbols)
  list(JOIN symbols "" text)
  file(CONFIGURE OUTPUT ${renamed_symbols} CONTENT "${text}")
endfunction()

# Defines the target ortvk_bundle, which makes private copies of the libraries in `package_dir`. Sets `bundled_libraries`
# to the copies, and `use_bundle` to the command that redirects a binary to them from the originals.
function(bundle_libraries)
  find_patchelf()
  write_renamed_symbols(${ARGN})
  set(redirect ${patchelf} --set-rpath $ORIGIN --rename-dynamic-symbols ${renamed_symbols})
  set(names "")
  foreach(library IN LISTS ARGN)
    soname_of(soname ${library})
    string(REGEX REPLACE "^lib([^.]+).*" "lib${private_prefix}\\1.so" name ${soname})
    list(APPEND names ${name})
    list(APPEND redirect --replace-needed ${soname} ${name})
  endforeach()

  set(copies "")
  foreach(library name IN ZIP_LISTS ARGN names)
    set(copy ${package_dir}/${name})
    add_custom_command(
      OUTPUT ${copy}
      COMMAND ${CMAKE_STRIP} -o ${copy} ${library}
      COMMAND ${patchelf} --set-soname ${name} ${copy}
      COMMAND ${redirect} ${copy}
      DEPENDS ${library} ${renamed_symbols}
      COMMENT "Bundling ${name}"
      VERBATIM)
    list(APPEND copies ${copy})
  endforeach()
  add_custom_target(ortvk_bundle DEPENDS ${copies})
  set(bundled_libraries ${copies} PARENT_SCOPE)
  set(use_bundle ${redirect} PARENT_SCOPE)
endfunction()
