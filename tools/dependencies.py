"""Fills the virtual environment from PyPI and the prefix from conda-forge."""

import importlib.util
import shutil
import sys
from functools import partial
from pathlib import Path

from tools.project import HOME, PREFIX, PYTHON, SETTINGS, VENV, DevError, log, once, run

LIBRARIES_PYTHON = HOME / "large-libraries/bin/python"


def install(*groups: str) -> None:
    """Installs what every command needs, and the named dependency groups of pyproject.toml."""
    once(VENV, "venv", None, _create_venv)
    for group in ("build", "test", *groups):
        requirements = SETTINGS["dependency-groups"][group]
        once(VENV, group, requirements, partial(pip_install, requirements))
    once(PREFIX, "conda", SETTINGS["tool"]["dev"]["conda"], _conda_install)


def install_build_backend() -> None:
    requirements = SETTINGS["build-system"]["requires"]
    once(VENV, "backend", requirements, partial(pip_install, requirements))


def install_apart(group: str) -> Path:
    """Installs a dependency group, without what it needs, into a folder of its own, and returns that."""
    folder, requirements = HOME / group, SETTINGS["dependency-groups"][group]
    options = ("--upgrade", "--no-deps", "--target", str(folder))
    once(folder, group, requirements, partial(pip_install, requirements, *options))
    return folder


def install_large_libraries() -> None:
    """They get an environment of their own, as they need an older transformers than the benchmarks do."""
    folder, requirements = LIBRARIES_PYTHON.parents[1], SETTINGS["dependency-groups"]["large-libraries"]

    def fill() -> None:
        run(sys.executable, "-m", "venv", "--without-pip", folder)
        pip_install(requirements, python=LIBRARIES_PYTHON)

    once(folder, "large-libraries", requirements, fill)


def conda_prefix(name: str) -> Path:
    """Installs one of the programs that pyproject.toml names into a prefix of its own, and returns that."""
    prefix = HOME / name

    def fetch() -> None:
        log(f"installing {name} from conda-forge")
        run(PYTHON, "-m", "tools.conda", prefix, name)

    once(prefix, "conda", SETTINGS["tool"]["dev"]["programs"][name], fetch)
    return prefix


def _create_venv() -> None:
    log(f"creating {VENV}")
    shutil.rmtree(VENV, ignore_errors=True)
    if importlib.util.find_spec("ensurepip"):
        run(sys.executable, "-m", "venv", VENV)
    elif importlib.util.find_spec("pip"):  # Debian packages ensurepip apart from Python.
        run(sys.executable, "-m", "venv", "--without-pip", VENV)
        run(sys.executable, "-m", "pip", "--python", PYTHON, "install", "--quiet", "pip")
    else:
        raise DevError("this Python has neither ensurepip nor pip; on Debian and Ubuntu, install python3-venv")


def pip_install(requirements: list[str], *options: str, python: Path = PYTHON) -> None:
    log(f"installing from PyPI: {', '.join(requirements)}")
    options += ("--quiet", "--no-compile", "--disable-pip-version-check")
    run(PYTHON, "-m", "pip", "--python", python, "install", *options, *requirements)


def _conda_install() -> None:
    log("installing glslang, the headers, lavapipe and the validation layers from conda-forge")
    run(PYTHON, "-m", "tools.conda", PREFIX, "build", "test")
