"""Runs a library's first example as it is, and again under `ort-vulkan run`, in the working folder."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

from benchmarks.checks import checked_error
from examples.speak import VOICE, VOICES

PROGRAMS = Path(__file__).parent / "programs"


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stderr


def assert_same_on_vulkan(library, *arguments, sessions=1, asks_for_cpu=True, tolerance=1e-4, python=sys.executable):
    """Returns the program's results. `tolerance` bounds the relative L2 error of floats; all else must be equal."""
    program = PROGRAMS / f"use_{library}.py", *map(str, arguments)
    run(python, *program)
    want = dict(np.load("result.npz"))
    Path("result.npz").unlink()
    said = run(python, "-m", "onnxruntime_ep_vulkan", "run", *["--all"] * asks_for_cpu, *program)
    lines = re.findall("ort-vulkan: (.*)", said)
    assert [line.endswith(", and 0 nodes fall back to the CPU") for line in lines] == [True] * sessions, said
    got = dict(np.load("result.npz"))
    for name, values in want.items():
        assert values.size
        if values.dtype.kind == "f":
            checked_error(got[name], values, tolerance)
        else:
            np.testing.assert_array_equal(got[name], values, strict=True)
    return got


def piper_voice():
    hf_hub_download(VOICES, f"{VOICE}.json")
    return hf_hub_download(VOICES, VOICE)


def speech():
    """A recording of "Thank you very much"."""
    run(sys.executable, PROGRAMS / "use_piper.py", piper_voice())
    return "speech.wav"
