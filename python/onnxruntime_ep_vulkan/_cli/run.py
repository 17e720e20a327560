"""Run a Python program as it is, with its sessions on Vulkan."""

import argparse
import importlib.util
import runpy
import sys
from collections.abc import Callable
from pathlib import Path

from .._install import install
from .model_arguments import add_option_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [--all] [-o KEY=VALUE] (SCRIPT | -m MODULE) [ARGS]"
    parser.add_argument("--all", action="store_true", help="also the sessions that ask for the CPU alone")
    add_option_argument(parser)
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="a module, and its arguments")
    parser.add_argument("script", nargs=argparse.REMAINDER, metavar="SCRIPT", help="a file, and its arguments")


def prepare(arguments: argparse.Namespace) -> Callable[[], object]:
    """Returns the program. What it raises is its own, and no failure of this command."""
    is_module = arguments.module is not None
    # argparse ends -m's arguments at a "--".
    words = [*arguments.module, *arguments.script] if is_module else arguments.script[arguments.script[:1] == ["--"] :]
    if not words:
        raise ValueError("name a script, or -m and a module")
    if "all_sessions" in (options := dict(arguments.option)):
        raise ValueError("all_sessions is not a provider option: pass --all")
    install(all_sessions=arguments.all, **options)
    sys.argv, name = words, words[0]
    if is_module:
        sys.path.insert(0, str(Path.cwd()))
        if importlib.util.find_spec(name.partition(".")[0]) is None:
            raise ImportError(f"there is no module {name}")
        return lambda: runpy.run_module(name, run_name="__main__", alter_sys=True)
    if not Path(name).exists():
        raise FileNotFoundError(f"there is no file {name}")
    sys.path.insert(0, str(Path(name).resolve().parent))
    # Workers find the script again by this path, wherever the program has moved to.
    return lambda: runpy.run_path(str(Path(name).absolute()), run_name="__main__")
