"""Processes that exit or fork with the provider loaded."""

import os

import pytest

from processes import run_script

PRELUDE = """
import os, signal
import numpy as np
import onnxruntime_ep_vulkan as vulkan
from harness import PROVIDER_ERRORS, Graph, Session, on_device

def load():
    vulkan.register()
    graph = Graph()
    return Session(graph.model(graph.op("Neg", graph.input("x", np.float32, ["n"]))))

def use(session):
    assert session.run(None, {"x": np.ones(3, np.float32)})[0].tolist() == [-1] * 3

def in_child(work):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        work()
        os._exit(0)  # As multiprocessing does. ONNX Runtime's own exit handlers hang in a child.
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0
"""

SCRIPTS = {
    "exit with live objects": """
import ctypes
session = load()
use(session)
for leaked in (session, on_device(np.ones(5000, np.float32))):
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(leaked))
cycle = [load(), on_device(np.ones(5, np.float32))]
cycle.append(cycle)
""",
    "fork before first use": """
in_child(lambda: use(load()))
use(load())
""",
    "fork after use": """
session = load()
use(session)
tensor = on_device(np.ones(3, np.float32))
tensor.numpy()  # Once nothing is queued for it, an upload may go straight to mapped memory.

def refused(work):
    try:
        work()
    except PROVIDER_ERRORS as error:
        assert "forked" in str(error), error
    else:
        raise AssertionError("ran in a forked process")

in_child(lambda: refused(lambda: use(session)))
in_child(lambda: refused(lambda: tensor.update_inplace(np.zeros(3, np.float32))))
use(session)
""",
}


@pytest.mark.parametrize("name", [name for name in SCRIPTS if hasattr(os, "fork") or "fork" not in name])
def test_process_ends_cleanly(name):
    result = run_script(PRELUDE + SCRIPTS[name])
    assert result.returncode == 0, result.stderr
