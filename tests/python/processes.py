"""Runs a script in a fresh process, which can import whatever the tests can."""

import os
import subprocess
import sys


def run_script(script, *arguments, **variables):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **variables}
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300, check=False)


def last_line(script, *arguments, **variables):
    """Of what a script prints, which must succeed. The validation layers print before it."""
    result = run_script(script, *arguments, **variables)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()[-1]
