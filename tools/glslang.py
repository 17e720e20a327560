"""Builds the static glslang that a wheel contains. conda-forge's are shared libraries, for other C++ runtimes."""

import os
import shutil
from pathlib import Path

from tools import build, debian, toolchain
from tools.platforms import Platform
from tools.project import CORES, SETTINGS, DevError, log, once, run

OPTIONS = {
    "BUILD_EXTERNAL": "OFF",
    "CMAKE_BUILD_TYPE": "Release",
    "CMAKE_CXX_FLAGS_RELEASE": "-O2 -DNDEBUG -ffunction-sections -fdata-sections",
    "CMAKE_CXX_SCAN_FOR_MODULES": "OFF",
    "CMAKE_CXX_VISIBILITY_PRESET": "hidden",
    "CMAKE_INSTALL_LIBDIR": "lib",
    "CMAKE_POSITION_INDEPENDENT_CODE": "ON",
    "ENABLE_GLSLANG_BINARIES": "OFF",
    "ENABLE_HLSL": "OFF",
    "ENABLE_OPT": "OFF",
    "GLSLANG_TESTS": "OFF",
}


def source() -> Path:
    if chosen := os.environ.get("ORT_VULKAN_GLSLANG_SOURCE"):
        if not Path(chosen, "CHANGES.md").is_file():
            raise DevError(f"ORT_VULKAN_GLSLANG_SOURCE is {chosen}, which does not hold glslang's source")
        return Path(chosen).resolve()
    folder, suite = toolchain.FOLDER / "glslang", SETTINGS["tool"]["dev"]["debian"]["suite"]

    def fetch() -> None:
        log(f"fetching glslang's source from Debian {suite}")
        debian.unpack_source(folder, suite, "glslang")

    once(folder, "source", suite, fetch)
    return folder


def cmake_package(platform: Platform) -> Path:
    """Compiles it if need be, and returns the value for glslang_DIR."""
    sources, compiler = source(), toolchain.cmake_file(platform)
    prefix = compiler.with_name("glslang")
    options = OPTIONS | {"CMAKE_TOOLCHAIN_FILE": str(compiler), "CMAKE_INSTALL_PREFIX": str(prefix)}

    def compile_and_install() -> None:
        log(f"compiling glslang for {platform.name}")
        folder, variables = prefix / "build", build.tool_environment()
        definitions = [f"-D{name}={value}" for name, value in options.items()]
        run(build.CMAKE, "-GNinja", "-S", sources, "-B", folder, "--log-level=WARNING", *definitions, env=variables)
        run(build.NINJA, "-C", folder, f"-j{CORES}", "--quiet", env=variables)
        run(build.CMAKE, "-DCMAKE_INSTALL_MESSAGE=NEVER", "-P", folder / "cmake_install.cmake")
        shutil.rmtree(folder)

    changes = (sources / "CHANGES.md").stat().st_size  # It grows with each release.
    once(prefix, "glslang", (options, changes, platform.target, toolchain.PINS), compile_and_install)
    return prefix / "lib/cmake/glslang"
