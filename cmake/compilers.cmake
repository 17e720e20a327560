# The flags of each compiler and system.

if(MSVC)
  add_compile_options(/W3 /bigobj /permissive- /utf-8 /Gy /Gw)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "MSVC")
    add_compile_options(/Zc:__cplusplus /Zc:preprocessor)
  endif()
  # The plugin then needs no Visual C++ runtime. A static glslang must be built the same way.
  if(NOT DEFINED CMAKE_MSVC_RUNTIME_LIBRARY)
    set(CMAKE_MSVC_RUNTIME_LIBRARY "MultiThreaded$<$<CONFIG:Debug>:Debug>")
  endif()
else()
  # Arm would otherwise fuse products with sums, and so fold constants to other bits than x86 does.
  add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off -ffunction-sections -fdata-sections)
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  add_compile_options(-fno-semantic-interposition)
endif()

if(WIN32)
  add_compile_definitions(NOMINMAX WIN32_LEAN_AND_MEAN)
endif()

# The flag that drops the code which nothing calls.
if(MSVC)
  set(drop_unused_code /OPT:REF)
elseif(APPLE)
  set(drop_unused_code LINKER:-dead_strip)
else()
  set(drop_unused_code LINKER:--gc-sections)
endif()
