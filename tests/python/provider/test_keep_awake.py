"""keep_awake, which gives the GPU idle work between runs. Whether that holds its clocks is for a benchmark to say."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx

from harness import Graph, Session, assert_close, normal
from processes import last_line


def negation():
    graph = Graph({"x": normal(80)})
    return graph.model(graph.op("Neg", "x")), graph.feeds[0]


def idle_submissions(session, feed, seconds):
    """Those of the device from one run's end to the next one's, less that run's own."""
    session.run(None, feed)
    before = session.counts()["submissions"]
    time.sleep(seconds)
    assert_close(session.run(None, feed)[0], -feed["x"])
    return session.counts()["submissions"] - before - 1


def test_gpu_has_work_only_with_the_option_and_while_its_session_lives():
    model, feed = negation()
    plain, awake = Session(model), Session(model, {"keep_awake": 600_000})
    assert idle_submissions(plain, feed, 0.05) == 0
    assert any(idle_submissions(awake, feed, 0.05) > 0 for _ in range(200))
    del awake
    assert idle_submissions(plain, feed, 0.05) == 0


def test_work_ends_after_the_time():
    model, feed = negation()
    plain, awake = Session(model), Session(model, {"keep_awake": 20})
    awake.run(None, feed)
    assert any(idle_submissions(plain, feed, 0.05) == 0 for _ in range(200))


def test_threads_get_their_own_results():
    session = Session(negation()[0], {"keep_awake": 1000})

    def run(number):
        time.sleep(number % 3 / 1000)
        return session.run(None, {"x": np.full(80, number, np.float32)})[0][0]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(run, range(60))) == [-number for number in range(60)]


def test_process_ends_cleanly_while_awake(tmp_path):
    onnx.save(negation()[0], tmp_path / "model.onnx")
    script = """
import ctypes, sys, numpy, onnxruntime, onnxruntime_ep_vulkan as vulkan
session = onnxruntime.InferenceSession(sys.argv[1], providers=[vulkan.provider(keep_awake=600000)])
ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))
print(session.run(None, {"x": numpy.ones(80, "float32")})[0][0])
"""
    assert float(last_line(script, tmp_path / "model.onnx")) == -1
