"""The check that every other test runs under can fail."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from vulkan_misuse import VIOLATION

HERE = Path(__file__).parent
TESTS = """
import subprocess, sys
from vulkan_misuse import misuse_vulkan

def test_misuse():
    misuse_vulkan()

def test_innocent():
    pass

def test_misuse_in_a_child():
    subprocess.run([sys.executable, "-c", "import vulkan_misuse; vulkan_misuse.misuse_vulkan()"], check=True)
"""


def run_pytest(folder, **variables):
    (folder / "test_it.py").write_text(TESTS)
    path = os.pathsep.join([str(HERE), str(HERE.parents[1]), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, "-m", "pytest", "-p", "conftest", "-rA", "--require-validation"]
    environment = {**os.environ, "PYTHONPATH": path, **variables}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_a_message_fails_the_test_that_caused_it(tmp_path, validating):
    if not validating:
        pytest.skip("the validation layers are not installed")
    result = run_pytest(tmp_path)
    assert result.returncode == pytest.ExitCode.TESTS_FAILED
    assert VIOLATION in result.stdout
    assert "PASSED test_it.py::test_innocent" in result.stdout
    assert "2 failed, 1 passed" in result.stdout


def test_missing_layers_are_an_error_when_required(tmp_path):
    result = run_pytest(tmp_path, VK_LAYER_PATH=str(tmp_path), VK_ADD_LAYER_PATH="")
    assert result.returncode == pytest.ExitCode.USAGE_ERROR
    assert "validation layers did not load" in result.stderr
