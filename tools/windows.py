"""Compiles every source file for Windows, with mingw-w64."""

from tools import build, dependencies
from tools.project import LOCAL, ROOT, log, once, run

FOLDER = LOCAL / "windows"


def cross_compile(cmake_arguments: list[str]) -> None:
    """Without a glslang for Windows, only the small library that lists the devices is linked."""
    dependencies.install()
    compiler = dependencies.compiler("mingw")
    options = [
        "-GNinja",
        f"-DCMAKE_MAKE_PROGRAM={build.NINJA}",
        "-DCMAKE_SYSTEM_NAME=Windows",
        f"-DCMAKE_CXX_COMPILER={compiler / 'bin' / 'x86_64-w64-mingw32-g++'}",
        f"-DCMAKE_CXX_COMPILER_LAUNCHER={build.LAUNCHER}",
        "-DCMAKE_BUILD_TYPE=Unoptimised",
        f"-DORTVK_PREFIX={build.local_prefix()}",
        *cmake_arguments,
    ]

    def generate() -> None:
        log("configuring the build for Windows")
        (FOLDER / "CMakeCache.txt").unlink(missing_ok=True)
        run(build.CMAKE, "-S", ROOT, "-B", FOLDER, "--log-level=WARNING", *options)

    once(FOLDER, "configure", options, generate)
    build.build(folder=FOLDER)
