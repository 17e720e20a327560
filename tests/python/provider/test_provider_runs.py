"""What a run costs, how it fails, and many of them at once."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime as ort
import pytest
from provider_models import negation, on_cpu

from harness import (
    PROVIDER,
    PROVIDER_ERRORS,
    Graph,
    Session,
    assert_close,
    both_providers,
    normal,
    on_device,
)


def perceptron(*rows):
    """Three dispatches, each of which reads the last one's result."""
    graph = Graph(*({"x": normal((count, 32))} for count in rows))
    hidden = graph.op("Relu", graph.op("MatMul", "x", normal((32, 48), scale=0.2)))
    hidden = graph.op("Relu", graph.op("MatMul", hidden, normal((48, 40), scale=0.2)))
    return graph, graph.op("MatMul", hidden, normal((40, 16), scale=0.2))


def lookup(then=lambda graph, value: value):
    graph = Graph({"rows": [0, 1]})
    table = np.arange(4000, dtype=np.float32).reshape(1000, 4)
    return graph.model(then(graph, graph.op("Gather", table, "rows", name="embed_tokens"))), table


@both_providers
def test_a_seen_shape_costs_one_submission(provider):
    graph = Graph({"x": normal(2000), "y": normal(2000)})
    session = graph.assert_matches_cpu(graph.op("Add", "x", "y"), graph.op("Neg", "y"), provider=provider)
    session.run(None, graph.feeds[0])  # The runtime lays out its memory anew for the second run.
    before = session.counts()
    for _ in range(5):
        session.run(None, graph.feeds[0])
    assert session.counts() == {**before, "runs": before["runs"] + 5, "submissions": before["submissions"] + 5}


def test_unseen_shapes_compile_nothing():
    graph, y = perceptron(17, 19)
    session = graph.assert_matches_cpu(y)
    before = session.counts()
    for rows in (18, 21, 23):
        assert session.run(None, {"x": normal((rows, 32))})[0].shape == (rows, 16)
    after = session.counts()
    assert (after["compiles"], after["pipelines"]) == (before["compiles"], before["pipelines"])
    assert after["plans"] == before["plans"] + 3


@both_providers
def test_sizes_change_between_runs(provider):
    graph, y = perceptron(3, 0, 70, 1, 3)
    graph.assert_matches_cpu(y, provider=provider)


def test_barrier_checker_notices_a_missing_barrier():
    graph, y = perceptron(8)
    graph.assert_matches_cpu(y)
    with pytest.raises(PROVIDER_ERRORS, match="barrier"):
        Session(graph.model(y), {"debug": "drop_barrier=1"}).run(None, graph.feeds[0])


@both_providers
@pytest.mark.parametrize("index", [1000, -1001, 2**40])
def test_index_out_of_range_raises_and_the_session_goes_on(provider, index):
    model, table = lookup()
    session = Session(model, provider=provider)
    session.enable_fallback()
    with pytest.raises(PROVIDER_ERRORS, match="embed_tokens"):
        session.run(None, {"rows": np.array([3, index])})
    assert session.get_providers()[0] == provider
    assert_close(session.run(None, {"rows": np.array([3, -1])})[0], table[[3, -1]])


def test_index_out_of_range_raises_with_outputs_on_the_device():
    model, table = lookup()
    session, rows, result = Session(model), on_device(np.array([3, 1000])), on_device(normal((2, 4)))
    binding = session.io_binding()
    binding.bind_ortvalue_input("rows", rows)
    binding.bind_ortvalue_output(session.get_outputs()[0].name, result)
    with pytest.raises(PROVIDER_ERRORS, match="embed_tokens"):
        session.run_with_iobinding(binding)
    rows.update_inplace(np.array([3, 999]))
    session.run_with_iobinding(binding)
    assert_close(result.numpy(), table[[3, 999]])


def test_index_out_of_range_raises_before_a_cpu_node():
    with pytest.raises(PROVIDER_ERRORS, match="embed_tokens"):
        Session(lookup(on_cpu)[0], fallback=True).run(None, {"rows": np.array([3, 1000])})


@both_providers
def test_threads_share_a_session_while_others_come_and_go(provider):
    shared = Session(negation(), provider=provider)

    def work(x):
        for session in (shared, Session(negation(), provider=provider), shared):
            for step in range(5):
                assert_close(session.run(None, {"x": x + step})[0], -(x + step))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [normal(size) for size in (5, 5, 5, 5, 3000, 3000, 77, 0)]))
    assert shared.counts()["runs"] == 80


def test_an_error_reaches_only_its_own_thread():
    model, table = lookup()
    session = Session(model)

    def work(index):
        if index < len(table):
            assert_close(session.run(None, {"rows": np.array([0, index])})[0], table[[0, index]])
        else:
            with pytest.raises(PROVIDER_ERRORS, match="embed_tokens"):
                session.run(None, {"rows": np.array([0, index])})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [1, 5000, 2, 3] * 10))


def test_parallel_execution_mode():
    graph = Graph({"x": normal(50)})
    model = graph.model(graph.op("Neg", on_cpu(graph, graph.op("Neg", "x"))))
    settings = ort.SessionOptions()
    settings.execution_mode = ort.ExecutionMode.ORT_PARALLEL
    session = ort.InferenceSession(model.SerializeToString(), settings, providers=[(PROVIDER, {"cache_dir": ""})])
    assert session.get_providers()[0] == PROVIDER
    for x in (normal(50), normal(50)):
        assert_close(session.run(None, {"x": x})[0], (x + 1) * 2)


def test_the_stalest_program_is_compiled_again():
    """Each number of bands needs a program, and a subgraph of one segment keeps 257."""
    graph = Graph()
    weights = graph.op("MelWeightMatrix", graph.input("bands", np.int64, []), 16, 8000, 0.0, 4000.0)
    session = Session(graph.model(graph.op("Shape", weights, end=1)))

    def compiles(*counts):
        before = session.counts()["compiles"]
        for count in counts:
            assert session.run(None, {"bands": np.array(count)})[0].tolist() == [9]
        return session.counts()["compiles"] - before

    assert compiles(*range(1, 258)) == 257
    assert compiles(1, 258) == 1
    assert compiles(1, 3, 258) == 0
    assert compiles(2) == 1
