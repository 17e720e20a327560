"""`memory_limit`, and the ways in which memory goes back to the driver."""

import re

import numpy as np
import onnxruntime as ort
import pytest
from robustness_models import MIB, device_memory, outer_product

from harness import (
    FUSED,
    HOST_PROVIDER,
    PROVIDER,
    PROVIDER_ERRORS,
    Graph,
    Session,
    assert_close,
    both_providers,
    normal,
)


def check_run(session, rows, run_options=None):
    x = normal((rows, 1))
    assert_close(session.run(None, {"x": x}, run_options)[0], x)


def shortage(session, feed):
    """The bytes needed and available."""
    with pytest.raises(PROVIDER_ERRORS, match="memory_limit") as error:
        session.run(None, feed)
    return tuple(map(int, re.search(r"(\d+) bytes are needed and (\d+) are available", str(error.value)).groups()))


def test_a_model_that_does_not_fit_says_what_to_reduce():
    graph = Graph()
    x = graph.input("x", np.float32, ["n", MIB // 4])
    for _ in range(5):
        x = graph.op("Add", x, normal(MIB // 4))
    with pytest.raises(
        PROVIDER_ERRORS, match=r"weights alone take 5\.0 MiB, and 2\.5 MiB were available.*smaller model"
    ):
        Session(graph.model(x), {"memory_limit": 5 * MIB // 2})
    session = Session(graph.model(x), {"memory_limit": 8 * MIB})
    with pytest.raises(PROVIDER_ERRORS, match=r"weights take 5\.0 MiB, and this run's inputs 2\.0 MiB.*max_length"):
        session.run(None, {"x": normal((2, MIB // 4))})


def test_weights_count_against_the_limit():
    graph = Graph({"x": normal(MIB // 4)})
    y = graph.op("Mul", graph.op("Add", "x", normal(MIB // 4)), normal(MIB // 4))
    before = device_memory()["device_used"]
    with pytest.raises(PROVIDER_ERRORS, match=f"{MIB} bytes are needed and {MIB // 2} are available"):
        Session(graph.model(y), {"memory_limit": 3 * MIB // 2})
    assert device_memory()["device_used"] == before
    graph.assert_matches_cpu(y, options={**FUSED, "memory_limit": 4 * MIB})


@both_providers
def test_scratch_counts_and_the_session_goes_on(provider):
    session = Session(outer_product(), {"fusion": "none", "memory_limit": 2 * MIB}, provider=provider)
    for _ in range(2):
        check_run(session, 400)
        needed, available = shortage(session, {"x": normal((600, 1))})
        assert needed >= 600 * 4096 > 2 * MIB > available > 2 * MIB - 32768


@both_providers
def test_inputs_and_outputs_count(provider):
    graph = Graph()
    model = graph.model(graph.op("Neg", graph.input("x", np.float32, ["n"])))
    session = Session(model, {"memory_limit": 3 * MIB}, provider=provider)
    assert shortage(session, {"x": normal(MIB // 2)}) == (2 * MIB, MIB)
    assert shortage(session, {"x": normal(MIB)})[0] == 4 * MIB
    for x in (normal(3 * MIB // 8) for _ in range(3)):
        assert_close(session.run(None, {"x": x})[0], -x)


def test_tensors_between_segments_count():
    def keep_rows(graph, table):
        return graph.op("Compress", table, graph.op("Not", graph.op("IsNaN", graph.op("Squeeze", "x", [1]))), axis=0)

    session = Session(outer_product(keep_rows), {"fusion": "none", "memory_limit": 2 * MIB})
    shortage(session, {"x": normal((300, 1))})
    check_run(session, 200)


def test_idle_scratch_is_dropped_to_make_room():
    graph = Graph()
    spread = graph.op("Mul", graph.input("x", np.float32, ["n", 1]), np.ones(1024, np.float32))
    model = graph.model(graph.op("ReduceMax", spread, [1]), graph.op("Neg", graph.input("y", np.float32, ["m"])))
    session = Session(model, {"fusion": "none", "memory_limit": 2 * MIB})
    for rows, length in [(400, 2), (2, 200_000)] * 2:
        x, y = normal((rows, 1)), normal(length)
        for got, want in zip(session.run(None, {"x": x, "y": y}), (x, -y), strict=True):
            assert_close(got, want)


def test_each_session_has_its_own_limit():
    sessions = [Session(outer_product(), {"fusion": "none", "memory_limit": 2 * MIB}) for _ in range(3)]
    for session in sessions:
        check_run(session, 400)


@pytest.mark.parametrize("options", [{}, {"memory_limit": 100 * MIB}])
def test_closing_returns_all_memory(options):
    before = device_memory()
    for _ in range(3):
        session = Session(outer_product(), {"fusion": "none", **options})
        check_run(session, 9000)
        assert session.report()["memory"]["device_used"] >= 9000 * 4096
    del session
    after = device_memory()
    assert after["device_used"] <= before["device_used"]
    assert after["device"] <= before["device"]


@pytest.mark.parametrize(("provider", "devices"), [(PROVIDER, "gpu:0"), (HOST_PROVIDER, "cpu:0")])
def test_arena_shrinkage_releases_scratch(provider, devices):
    session = Session(outer_product(), {"fusion": "none"}, provider=provider)
    check_run(session, 9000)
    kept = session.report()["memory"]["device"]
    shrink = ort.RunOptions()
    shrink.add_run_config_entry("memory.enable_memory_arena_shrinkage", devices)
    check_run(session, 9000, shrink)
    assert kept - session.report()["memory"]["device"] >= 9000 * 4096
    check_run(session, 9000)
