"""Where things lie, what is pinned, and how a set-up step is run once."""

import contextlib
import fcntl
import json
import os
import shlex
import subprocess
import sys
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LOCAL = ROOT / ".dev"
BUILD = LOCAL / "build"

# What is downloaded, which several checkouts can share.
HOME = Path(os.environ.get("ORT_VULKAN_DEV_HOME") or LOCAL).resolve()
VENV = HOME / "venv"
PREFIX = HOME / "prefix"
PYTHON = VENV / "bin" / "python"

SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())
CORES = len(os.sched_getaffinity(0))


class DevError(Exception):
    """A failure whose message is all that the user needs to see."""


def log(message: str) -> None:
    print(f"dev: {message}", file=sys.stderr, flush=True)


def run(*command: str | Path, env: Mapping[str, str] | None = None, cwd: Path = ROOT) -> None:
    """Runs a set-up step. Its output goes to stderr, which leaves stdout to the user's program."""
    if subprocess.run(command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=sys.stderr).returncode != 0:
        raise DevError(f"this failed: {shlex.join(map(str, command))}")


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps other ./dev processes from changing the folder."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            log(f"waiting for another ./dev to finish with {folder}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def once(folder: Path, step: str, inputs: object, action: Callable[[], None]) -> None:
    """Runs an action that fills the folder, unless it last succeeded there with the same inputs."""
    stamp = folder / f".{step}.stamp"
    wanted = repr((str(folder), inputs))

    def done() -> bool:
        return stamp.exists() and stamp.read_text() == wanted

    if done():
        return
    with locked(folder):
        if not done():
            stamp.unlink(missing_ok=True)
            action()
            stamp.write_text(wanted)


def conda_record(prefix: Path, package: str) -> dict[str, str]:
    """What conda keeps about an installed package, such as its `version` and its `extracted_package_dir`."""
    record: dict[str, str] = json.loads(next(prefix.glob(f"conda-meta/{package}-[0-9]*.json")).read_text())
    return record


def write_script(path: Path, command: Sequence[str | Path], variables: Mapping[str, str]) -> None:
    """Writes a program that runs the command in this environment, with its own arguments at the end."""
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\n{exports}exec {shlex.join(map(str, command))} "$@"\n')
    path.chmod(0o755)


def link(path: Path, target: Path) -> None:
    """Makes the path a symbolic link to the target."""
    if not (path.is_symlink() and path.readlink() == target):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.symlink_to(target)
