"""Builds the libraries, and lays the Python package out around them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tools.project import BUILD, CORES, LOCAL, PREFIX, PYTHON, ROOT, VENV, DevError, link, locked, log, once, run

PACKAGE = "onnxruntime_ep_vulkan"
SITE = BUILD / "site"
SCRIPTS = BUILD / "bin"
UNIT_TESTS = BUILD / "tests" / "ortvk_tests"
LIBRARIES = ("libraries",)
CMAKE = VENV / "bin" / "cmake"
NINJA = VENV / "bin" / "ninja"
LAUNCHER = shutil.which("ccache") or ""


def tool_environment() -> dict[str, str]:
    """The environment of a build: the pinned tools, and paths that ccache finds alike in every checkout."""
    ccache = {"CCACHE_BASEDIR": str(ROOT), "CCACHE_SLOPPINESS": "pch_defines,time_macros"}
    return {**ccache, **os.environ, "PATH": f"{VENV / 'bin'}{os.pathsep}{os.environ['PATH']}"}


def local_prefix() -> Path:
    """The prefix as reached through the checkout, where it has the same relative path in each, as ccache needs."""
    prefix = LOCAL / "prefix"
    if prefix.resolve() != PREFIX and (prefix.is_symlink() or not prefix.exists()):
        link(prefix, PREFIX)
    return prefix


def configure() -> None:
    """Generates the build folder, and links the package's Python files into it."""
    options = [
        "-GNinja",
        f"-DCMAKE_MAKE_PROGRAM={NINJA}",
        "-DCMAKE_BUILD_TYPE=Dev",
        "-DCMAKE_CXX_FLAGS_DEV=-O1",
        f"-DCMAKE_CXX_COMPILER_LAUNCHER={LAUNCHER}",
        f"-DORTVK_PREFIX={local_prefix()}",
        "-DORTVK_TESTS=ON",
    ]

    def generate() -> None:
        log("configuring the build")
        run(CMAKE, "-S", ROOT, "-B", BUILD, "--fresh", "--log-level=WARNING", *options)
        SCRIPTS.mkdir(exist_ok=True)
        script = SCRIPTS / "ort-vulkan"
        script.write_text(f'#!/bin/sh\nexec "{PYTHON}" -m {PACKAGE} "$@"\n')
        script.chmod(0o755)

    once(BUILD, "configure", options, generate)
    sources = sorted(path for path in (ROOT / "python" / PACKAGE).iterdir() if path.name != "__pycache__")

    def link_sources() -> None:
        for stale in filter(os.path.islink, list((SITE / PACKAGE).iterdir())):
            stale.unlink()
        for source in sources:
            link(SITE / PACKAGE / source.name, source)

    once(BUILD, "package", sources, link_sources)


def build(*targets: str, folder: Path = BUILD) -> None:
    """Brings the targets up to date, or everything if none is named. Says nothing when there is nothing to do."""
    command = [str(NINJA), "-C", str(folder), f"-j{CORES}", *targets]
    with (
        locked(folder),
        subprocess.Popen(
            command, env=tool_environment(), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
        ) as ninja,
    ):
        for line in ninja.stdout or ():
            if not any(noise in line for noise in ("Entering directory", "Re-checking globbed", "no work to do")):
                sys.stderr.write(line)
    if ninja.returncode != 0:
        raise DevError("the build failed")
