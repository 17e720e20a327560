"""The ort-vulkan command. A subcommand is a module with `add_arguments(parser)` and `run(arguments)`."""

import argparse
import io
import os
import sys
from collections.abc import Sequence

from .._library import version
from . import bench, check, devices, explain, generate, run, selftest, tune
from .failures import INTERRUPTED, describe_failure

_COMMANDS = {
    "devices": devices,
    "explain": explain,
    "check": check,
    "bench": bench,
    "generate": generate,
    "tune": tune,
    "selftest": selftest,
}


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    # An abbreviation that works today would break when a new flag begins the same way.
    parser = argparse.ArgumentParser(
        prog="ort-vulkan", description="Tools for ONNX Runtime's Vulkan provider.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {version()}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print JSON instead of text")
    run.add_arguments(commands.add_parser("run", help=run.__doc__, description=run.__doc__, allow_abbrev=False))
    return parser.parse_args(argv)


def _run_program(arguments: argparse.Namespace) -> int:
    try:
        program = run.prepare(arguments)
    except Exception as error:
        print(f"ort-vulkan: {describe_failure(error)}", file=sys.stderr)
        return 1
    program()
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parse(argv)
    if arguments.command == "run":
        return _run_program(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A model's names and replies may lie outside the encoding.
    try:
        status: int = _COMMANDS[arguments.command].run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print(file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        # The reader has gone, and Python would complain when it flushes again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        print(f"ort-vulkan: {describe_failure(error)}", file=sys.stderr)
        return 1
    return status
