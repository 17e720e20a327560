"""The ort-vulkan command. A subcommand is a module with `add_arguments(parser)` and `run(arguments)`."""

import argparse
import os
import sys
from collections.abc import Sequence

from . import bench, check, devices, explain, generate

_COMMANDS = {"devices": devices, "explain": explain, "check": check, "bench": bench, "generate": generate}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="ort-vulkan", description="Tools for ONNX Runtime's Vulkan provider.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print JSON instead of text")
    arguments = parser.parse_args(argv)
    try:
        status: int = _COMMANDS[arguments.command].run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has gone, and Python would complain when it flushes again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        from_runtime = type(error).__module__.startswith("onnxruntime.")
        if not (from_runtime or isinstance(error, ImportError | OSError | RuntimeError | ValueError)):
            raise
        print(f"ort-vulkan: {error}", file=sys.stderr)
        return 1
    return status
