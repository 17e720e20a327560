"""One compiler for every platform: Zig is clang with each platform's C headers, and a static libc++."""

import os
import shlex
import subprocess
from pathlib import Path

from tools import dependencies
from tools.platforms import Platform
from tools.project import HOME, SETTINGS, DevError, once, write_script

FOLDER = HOME / "toolchain"
PINS = SETTINGS["dependency-groups"]["zig"]


def zig_folder() -> Path:
    return dependencies.install_apart("zig") / "ziglang"


def cmake_file(platform: Platform) -> Path:
    """Sets up the platform's compiler, and returns the value for CMAKE_TOOLCHAIN_FILE."""
    folder, zig = FOLDER / platform.name, zig_folder() / "zig"
    # Zig compiles its runtime libraries anew for each setting of these, which takes a minute.
    flags = ["-target", platform.target, "-O2", "-s"]
    programs = {
        "CMAKE_C_COMPILER": ["cc", *flags],
        "CMAKE_CXX_COMPILER": ["c++", *flags],
        "CMAKE_AR": ["ar"],
        "CMAKE_RANLIB": ["ranlib"],
        "CMAKE_RC_COMPILER": ["rc"],
    }
    settings = {
        "CMAKE_SYSTEM_NAME": platform.system,
        "CMAKE_SYSTEM_PROCESSOR": platform.processor,
        "CMAKE_LINK_DEPENDS_USE_LINKER": "OFF",  # Zig's linker writes no list of dependencies.
        **{variable: str(folder / arguments[0]) for variable, arguments in programs.items()},
    }
    linker = dependencies.conda_prefix("lld") / "bin" / "ld64.lld" if platform.system == "Darwin" else None

    def write() -> None:
        caches = {name: str(FOLDER / "cache") for name in ("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR")}
        for arguments in programs.values():
            write_script(folder / arguments[0], [zig, *arguments], caches)
        lines = [f'set({name} "{value}" CACHE STRING "")' for name, value in settings.items()]
        if linker:
            lines += _link_with_lld(folder, linker)
        (folder / "toolchain.cmake").write_text("\n".join(lines) + "\n")

    once(folder, "toolchain", (programs, settings, linker, PINS), write)
    return folder / "toolchain.cmake"


def _link_with_lld(folder: Path, linker: Path) -> list[str]:
    """Zig's own linker for macOS ignores a list of exports, so LLVM's takes its place, with its libraries."""
    source = folder / "empty.cc"
    source.touch()
    command: list[str | Path] = [folder / "c++", "-dynamiclib", source, "-o", folder / "empty.dylib"]
    result = subprocess.run(command, env=os.environ | {"ZIG_VERBOSE_LINK": "1"}, capture_output=True, text=True)
    if result.returncode != 0:
        raise DevError(f"Zig cannot link for macOS:\n{result.stderr}")
    words = next(line for line in result.stderr.splitlines() if line.startswith("zig ld")).split()
    version = words.index("-platform_version")
    # The list of the system's symbols also names a variant of arm64e, which this linker would refuse.
    symbols = (zig_folder() / "lib/libc/darwin/libSystem.tbd").read_text()
    (folder / "libSystem.tbd").write_text(symbols.replace("arm64e.x1-", "arm64e-"))
    libraries = [*(Path(word).resolve() for word in words if word.endswith(".a")), folder / "libSystem.tbd"]
    options = ["-dylib", "-arch", "arm64", "-S", "-x", *words[version : version + 4]]
    write_script(folder / "ld", [linker, *options, *libraries], {})

    rule = f"{shlex.quote(str(folder / 'ld'))} <LINK_FLAGS> -o <TARGET> -install_name @rpath/<TARGET_SONAME>"
    # CMake reads this file after its own rules for the platform.
    (folder / "rules.cmake").write_text(
        f'set(CMAKE_CXX_CREATE_SHARED_LIBRARY "{rule} <OBJECTS> <LINK_LIBRARIES>")\n'
        'set(CMAKE_SHARED_LIBRARY_CREATE_CXX_FLAGS "")\n'
        'set(CMAKE_CXX_LINKER_WRAPPER_FLAG "")\n'
        'set(CMAKE_CXX_LINKER_WRAPPER_FLAG_SEP "")\n'
    )
    return [
        f'set(CMAKE_USER_MAKE_RULES_OVERRIDE_CXX "{folder / "rules.cmake"}")',
        # CMake insists on this tool, but calls it only for a library that has a search path.
        'set(CMAKE_INSTALL_NAME_TOOL /bin/false CACHE STRING "")',
        "set(CMAKE_BUILD_WITH_INSTALL_NAME_DIR ON)",
    ]
