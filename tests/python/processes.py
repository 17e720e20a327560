"""Runs a script in a fresh process, which can import whatever the tests can."""

import ctypes
import os
import subprocess
import sys

import pytest

UNDER_WINE = sys.platform == "win32" and hasattr(ctypes.WinDLL("ntdll"), "wine_get_version")
hides_the_driver = pytest.mark.skipif(UNDER_WINE, reason="Wine's loader does not see a Windows process's variables")


def run_script(script, *arguments, **variables):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **variables}
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300, check=False)


def last_line(script, *arguments, **variables):
    """Of what a script prints, which must succeed. The validation layers print before it."""
    result = run_script(script, *arguments, **variables)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()[-1]
