# Writes OUTPUT, a C++ file that holds the text of each file in the list SHADERS under its bare name.

cmake_minimum_required(VERSION 3.25)

set(names "")
set(entries "")
foreach(path IN LISTS SHADERS)
  get_filename_component(name ${path} NAME)
  list(FIND names ${name} earlier)
  if(NOT earlier EQUAL -1)
    message(FATAL_ERROR "Two shader files are named ${name}; they are looked up without their folder")
  endif()
  list(APPEND names ${name})
  file(READ ${path} text)
  # MSVC takes 16 KB in one literal, so each paragraph is one, and the compiler joins them.
  string(REPLACE "\n\n" "\n)shader\" R\"shader(\n" text "${text}")
  string(APPEND entries "  if (file_name == \"${name}\") return R\"shader(${text})shader\";\n")
endforeach()

file(READ ${CMAKE_CURRENT_LIST_DIR}/shader_files.cc.in template)
string(REPLACE "@entries@" "${entries}" source "${template}")
file(WRITE ${OUTPUT} "${source}")
