"""A small model, and scripts that run it in a fresh process."""

import os
import sys
from pathlib import Path

import numpy as np

from harness import Graph, assert_close
from processes import last_line

WEIGHT = np.linspace(-1, 1, 64 * 48, dtype=np.float32).reshape(64, 48)
X = np.linspace(0, 1, 3 * 64, dtype=np.float32).reshape(3, 64)

# Folders' names, with which a path is hard for Windows.
AWKWARD = {
    "spaces": "My Models (copy 2)",
    "outside the code page": "模型 модели ✅",
    "long": Path(*["a long name, and then some more of it " + "x" * 60] * 3),
}

PRELUDE = """
import onnxruntime_ep_vulkan as vulkan
from harness import Session
from platform_models import *
vulkan.register()
"""


def any_length(path):
    """Python itself needs this for a long path, unless Windows has been set up for them."""
    return Path(f"\\\\?\\{path}") if sys.platform == "win32" else path


def small_model():
    graph = Graph()
    return graph.model(graph.op("Abs", graph.op("MatMul", graph.input("x", np.float32, ["n", 64]), WEIGHT)))


def check(session):
    assert_close(session.run(None, {"x": X})[0], np.abs(X @ WEIGHT))
    return session


def run_with_cache(folder):
    """In a fresh process, which has no pipelines in memory."""
    last_line(PRELUDE + "print(check(Session(small_model(), {'cache_dir': sys.argv[1]})))", folder)


def assert_cache_serves(folder):
    """A hit marks the entry as used, while a miss puts another file in its place."""
    entries = {path: path.stat().st_ino for path in any_length(folder).iterdir()}
    assert entries
    for path in entries:
        os.utime(path, (1e9, 1e9))
    run_with_cache(folder)
    assert {path: path.stat().st_ino for path in any_length(folder).iterdir()} == entries
    assert all(path.stat().st_mtime > 1e9 for path in entries)
