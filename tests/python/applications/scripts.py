"""Runs an example as a user does."""

import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[3] / "examples"


def run_example(name, *arguments, python=sys.executable):
    """The lines that it prints."""
    command = [python, EXAMPLES / f"{name}.py", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    # ONNX Runtime prints this when it gives a provider up, and the provider warns of nodes that it leaves to the CPU.
    assert "Falling back" not in result.stdout
    assert "ort-vulkan explain" not in result.stderr
    return result.stdout.splitlines()
