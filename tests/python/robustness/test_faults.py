"""Failures at the Vulkan function table. Each of these sessions opens the device anew, so that every call is made.

The validation layers report any object that is left when the previous device is destroyed.
"""

import itertools
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from robustness_models import device_memory, pipeline_model, run_fresh

from harness import PROVIDER_ERRORS, Session, assert_close, device, reference

FOREVER = 1 << 40


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """The model, a check of one run, and options under which its shaders are compiled only once."""
    graph, model = pipeline_model()
    wanted = reference(model, graph.feeds)

    def check(session, index=0):
        for got, want in zip(session.run(None, graph.feeds[index]), wanted[index], strict=True):
            assert_close(got, want)

    return model, check, {"cache_dir": tmp_path_factory.mktemp("cache")}


def attempt(work, message):
    """Whether it succeeded. Any failure must be the injected one."""
    try:
        work()
    except PROVIDER_ERRORS as error:
        assert message in str(error)
        return False
    return True


# An allocation is tried up to four times: mapped and unmapped, before and after making room.
@pytest.mark.parametrize(
    ("kind", "times", "message"),
    [
        ("allocation", 4, "bytes are needed and"),
        ("pipeline", 2, "out of host memory"),
        ("recording", 1, "out of host memory"),
        ("submission", 1, "out of device memory"),
        ("loss", 1, "the device was lost"),
    ],
)
def test_each_call_fails_in_turn(case, kind, times, message):
    model, check, options = case

    def fails(first, times):
        sessions = []
        faulty = {**options, "debug": f"fault={kind}:{first}:{times}"}
        clean = attempt(lambda: sessions.append(Session(model, faulty)) or check(sessions[0]), message)
        if sessions and kind != "loss" and times != FOREVER:
            assert any(attempt(lambda: check(sessions[0]), message) for _ in range(times + 1)), f"call {first}"
        sessions.clear()
        assert device_memory()["device_used"] == 0, f"call {first}"
        return not clean

    # A passing fault may be absorbed, so it is a lasting one that shows whether the call is made at all.
    failures = 0
    for first in itertools.count():
        if not fails(first, times) and not fails(first, FOREVER):
            break
        failures += 1
    assert failures >= 2


def test_lost_device_fails_every_run_and_a_new_session_works(case):
    model, check, options = case
    sessions = [Session(model, {**options, "debug": "fault=loss:60"}), Session(model, options)]
    for session in sessions:
        check(session)
    start = threading.Barrier(4)

    def run_until_lost(session):
        start.wait()
        with pytest.raises(PROVIDER_ERRORS, match=r"device was lost.*new InferenceSession"):
            for _ in range(100):
                check(session)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run_until_lost, sessions * 2))
    check(Session(model, options), 1)


@pytest.mark.parametrize("fault", ["", "disk:1", "loss", "loss:-1", "loss:1:0", "loss:1:2:3"])
def test_malformed_fault_is_refused(case, fault):
    with pytest.raises(PROVIDER_ERRORS, match=r"debug=fault.*Valid values"):
        Session(case[0], {"debug": f"fault={fault}"})


FAILING_CHECK = """
import numpy as np
from harness import Graph, normal
vulkan.register()
graph = Graph({"x": normal((70, 64), np.float16), "w": normal((64, 64), np.float16, scale=0.1)})
y = graph.op("MatMul", "x", "w")
for debug in "no_matrix_order,fault=submission:0", "no_matrix_order":
    print(graph.assert_matches_cpu(y, options={"debug": debug}).kernels()[0])
"""


def test_a_check_that_cannot_run_turns_its_family_off_for_one_session():
    """With no weight to upload, the first submission is the check's."""
    if not device().matrices:
        pytest.skip("the device has no matrices")
    result = run_fresh(FAILING_CHECK)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("gemm.staged is off for this session") == 1
    assert re.findall(r"gemm\.\w+", result.stdout) == ["gemm.portable", "gemm.staged"]
