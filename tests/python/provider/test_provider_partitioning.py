"""Graphs that the provider shares with the CPU provider."""

import numpy as np
import onnx
import pytest
from provider_models import declined_ops, negation, on_cpu, only_cpu, partition_sizes

from harness import (
    PROVIDER_ERRORS,
    Graph,
    Session,
    assert_model_matches_cpu,
    both_providers,
    normal,
)


@pytest.fixture
def graph():
    return Graph({"x": normal((2, 3))}, {"x": normal((5, 3))}, {"x": normal((5, 3))})


@both_providers
def test_diamond_through_the_cpu(graph, provider):
    top = graph.op("Neg", "x")
    bottom = graph.op("Add", graph.op("Relu", top), on_cpu(graph, top, "middle"))
    session = graph.assert_matches_cpu(bottom, fallback=True, provider=provider)
    assert partition_sizes(session) == [1, 2]
    (declined,) = session.report()["declined"]
    assert (declined["node"], declined["op"]) == ("middle", "Scaler")
    assert declined["reason"] == "the operator is not supported, in the domain ai.onnx.ml"


def test_crossed_branches(graph):
    left, right = graph.op("Neg", "x"), graph.op("Relu", "x")
    outputs = graph.op("Add", left, on_cpu(graph, right)), graph.op("Mul", right, on_cpu(graph, left))
    assert partition_sizes(graph.assert_matches_cpu(*outputs, fallback=True)) == [2, 2]


def test_cpu_nodes_at_the_edges_leave_one_partition(graph):
    inner = graph.op("Add", graph.op("Neg", "x"), on_cpu(graph, "x"))
    assert partition_sizes(graph.assert_matches_cpu(on_cpu(graph, inner), inner, "x", fallback=True)) == [2]


def test_sequences_stay_with_the_runtime(graph):
    sequence = graph.op("SequenceConstruct", graph.op("Neg", "x"), graph.op("Relu", "x"))
    session = graph.assert_matches_cpu(graph.op("Neg", graph.op("SequenceAt", sequence, 1)), fallback=True)
    assert declined_ops(session) == ["SequenceAt", "SequenceConstruct"]


def test_strings_stay_with_the_runtime():
    graph = Graph({"x": normal(3), "words": np.array(["a", "b"], object)})
    session = graph.assert_matches_cpu(graph.op("Neg", "x"), graph.op("Gather", "words", [1]), fallback=True)
    assert declined_ops(session) == ["Gather"]


def test_node_whose_result_nobody_reads(graph):
    graph.op("Relu", "x")
    graph.assert_matches_cpu(on_cpu(graph, "x"), fallback=True, optimize=False)


def test_inlined_function_is_not_reported(graph, runtime_log):
    model = graph.model(graph.op("Flip", "x", domain="local"))
    flip = onnx.helper.make_node("Neg", ["a"], ["b"])
    model.functions.append(onnx.helper.make_function("local", "Flip", ["a"], ["b"], [flip], model.opset_import[:1]))
    assert declined_ops(assert_model_matches_cpu(model, *graph.feeds)) == []
    assert "fall" not in runtime_log()


def test_one_warning_at_load(graph, runtime_log):
    value = "x"
    for name in ("first", "second"):
        value = graph.op("Neg", on_cpu(graph, value, name))
    session = Session(graph.model(value), fallback=True)
    log = runtime_log()
    assert log.count("2 nodes fall back") == 1
    assert "Scaler 'first'" in log
    session.run(None, graph.feeds[0])
    assert "fall back" not in runtime_log()


def test_warning_when_nothing_is_claimed(runtime_log):
    session = Session(only_cpu(), fallback=True)
    assert runtime_log().count("1 node falls back") == 1
    assert partition_sizes(session) == []


def test_no_warning_without_fallback(runtime_log):
    Session(negation(), fallback=True)
    assert "Vulkan provider" not in runtime_log()


def test_disabled_fallback_refuses_and_the_log_says_why(runtime_log):
    with pytest.raises(PROVIDER_ERRORS, match="fallback to CPU EP has been explicitly disabled"):
        Session(only_cpu())
    assert "Scaler 'lonely'" in runtime_log()
