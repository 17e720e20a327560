"""Runs from many threads, and processes that exit or fork with the provider loaded."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from robustness_models import device_memory, pipeline_model

from harness import HOST_PROVIDER, PROVIDER, PROVIDER_ERRORS, Session, assert_close, normal, reference


@pytest.mark.parametrize("provider", [PROVIDER, HOST_PROVIDER])
def test_new_shapes_errors_and_sessions_at_once(provider):
    _, model = pipeline_model()
    feeds = [{"x": normal((rows, 24)), "picks": np.array([0, rows - 1])} for rows in range(2, 26)]
    wanted = reference(model, feeds)
    before = device_memory()["device_used"]
    shared = [Session(model, provider=provider)]

    def work(thread):
        session = shared[0]
        for step in range(24):
            if thread % 2 and step % 6 == 0:
                session = Session(model, {"memory_limit": 1 << 20} if step % 12 else {}, provider=provider)
            index = (7 * step + 3 * thread) % len(feeds)
            if (step + thread) % 5 == 0:
                with pytest.raises(PROVIDER_ERRORS, match="pick"):
                    session.run(None, {**feeds[index], "picks": np.array([0, 99])})
            for got, want in zip(session.run(None, feeds[index]), wanted[index], strict=True):
                assert_close(got, want)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    shared.clear()
    assert device_memory()["device_used"] <= before


def test_the_same_input_gives_the_same_bits():
    graph, model = pipeline_model()
    sessions = [Session(model), Session(model)]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda session: session.run(None, graph.feeds[1]), sessions * 8)
    assert len({tuple(output.tobytes() for output in result) for result in results}) == 1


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
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", PRELUDE + SCRIPTS[name]]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, check=False)
    assert result.returncode == 0, result.stderr
