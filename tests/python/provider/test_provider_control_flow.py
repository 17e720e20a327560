"""If and Scan, which the provider claims whole, and SequenceMap, whose body it claims."""

import numpy as np
import pytest
from provider_models import declined_ops, on_cpu, partition_sizes

from harness import (
    PASSES_CAPTURES,
    PROVIDER_ERRORS,
    Graph,
    Session,
    assert_close,
    assert_model_matches_cpu,
    both_providers,
    normal,
    on_device,
)


def flagged(*flags, shape=(2, 80)):
    return Graph(*({"x": normal(shape), "flag": flag} for flag in flags))


@both_providers
def test_if_is_one_partition_and_compiles_once_for_each_branch(provider):
    graph = flagged(True, False, True, False)
    hidden, shared = graph.op("Tanh", "x"), graph.constant(normal((80, 80), scale=0.1))
    (chosen,) = graph.branch(
        "flag",
        lambda g: [g.op("MatMul", g.op("MatMul", hidden, shared), normal((80, 3), scale=0.1))],
        lambda g: [g.op("Mul", g.op("Add", g.op("Reshape", hidden, [2, 1, 80]), shared), normal(80))],
    )
    session = graph.assert_matches_cpu(graph.op("Relu", chosen), hidden, provider=provider)
    assert partition_sizes(session) == [3]
    assert declined_ops(session) == []
    assert session.counts()["compiles"] == 2


def test_if_on_a_fed_condition_costs_one_submission():
    graph = flagged(True, False)
    hidden = graph.op("Neg", "x")
    session = graph.assert_matches_cpu(
        *graph.branch("flag", lambda g: [g.op("Relu", hidden)], lambda g: [g.op("Exp", hidden)])
    )
    before = session.counts()["submissions"]
    for feed in graph.feeds:
        session.run(None, feed)
    assert session.counts()["submissions"] == before + 2


def test_if_on_a_shape():
    graph = Graph(*({"x": normal((n, 4))} for n in (1, 3, 5, 0, 1)))
    is_one = graph.op("Equal", graph.op("Shape", "x", end=1), [1])
    chosen = graph.branch(is_one, lambda g: [g.op("Squeeze", "x", [0])], lambda g: [g.op("Identity", "x")])
    graph.assert_matches_cpu(graph.op("Neg", *chosen))


def test_if_on_what_the_device_computes():
    graph = Graph(*({"x": normal((n, 50), mean=mean)} for n, mean in [(3, 1), (3, -1), (4, 1)]))
    hidden, later = graph.op("Tanh", "x"), graph.op("Exp", "x")

    def is_positive(g, x):
        return g.op("Greater", g.op("ReduceSum", x, keepdims=0), 0.0)

    def then(g):
        negated = g.op("Neg", hidden)
        inner = g.branch(is_positive(g, negated), lambda h: [h.op("Exp", negated)], lambda h: [h.op("Relu", negated)])
        return [g.op("Add", *inner, hidden), g.op("Shape", hidden)]

    first, second = graph.branch(
        is_positive(graph, hidden), then, lambda g: [g.op("Mul", later, hidden), g.constant([7, 8])], 2
    )
    graph.assert_matches_cpu(graph.op("Add", first, later), second)


def test_nested_ifs_read_values_and_constants_of_every_scope():
    graph = Graph(*({"x": normal(300), "a": a, "b": b} for a in (True, False) for b in (True, False)))
    hidden, outermost, not_b = graph.op("Neg", "x"), graph.constant(normal(300)), graph.op("Not", "b")

    def outer(g):
        local, weight = g.op("Mul", hidden, normal(300)), g.constant(normal(300))
        return g.branch(
            not_b,
            lambda h: [h.op("Sum", local, outermost, hidden)],
            lambda h: [h.op("Sum", weight, normal(300), local)],
        )

    session = graph.assert_matches_cpu(*graph.branch("a", outer, outer))
    assert len(partition_sizes(session)) == 1
    assert declined_ops(session) == []


def test_untaken_branch_may_not_fit_the_inputs():
    graph = Graph({"x": normal(6), "flag": True}, {"x": normal(5), "flag": False})
    hidden = graph.op("Neg", "x")
    chosen = graph.branch(
        "flag", lambda g: [g.op("Reshape", hidden, [2, 3], name="fold")], lambda g: [g.op("Exp", hidden)]
    )
    session = graph.assert_matches_cpu(*chosen)
    with pytest.raises(PROVIDER_ERRORS, match="fold"):
        session.run(None, {"x": normal(5), "flag": np.array(True)})


def test_condition_of_two_elements_raises():
    graph = flagged([True], [True, False])
    chosen = graph.branch("flag", lambda g: [g.constant(1.0)], lambda g: [g.constant(2.0)])
    session = assert_model_matches_cpu(graph.model(*chosen), graph.feeds[0])
    with pytest.raises(PROVIDER_ERRORS, match="exactly one element"):
        session.run(None, graph.feeds[1])


def test_input_that_only_the_branches_read():
    graph = flagged(True, False)
    weight = graph.constant(normal(80))
    chosen = graph.branch("flag", lambda g: [g.op("Add", "x", weight)], lambda g: [g.op("Mul", "x", weight)])
    session = graph.assert_matches_cpu(*chosen)
    assert declined_ops(session) == []
    assert partition_sizes(session) == ([1] if PASSES_CAPTURES else [1, 1])


def test_cache_stays_on_the_device_across_an_if():
    graph = Graph({"cache": normal(300), "flag": True})
    chosen = graph.branch("flag", lambda g: [g.op("Add", "cache", 1.0)], lambda g: [g.op("Neg", "cache")])
    session, start = Session(graph.model(*chosen)), normal(300)
    binding, cache = session.io_binding(), on_device(start)
    binding.bind_ortvalue_input("cache", cache)
    binding.bind_ortvalue_output(*chosen, cache)
    for flag in (True, True, False):
        binding.bind_cpu_input("flag", np.array(flag))
        session.run_with_iobinding(binding)
    assert_close(cache.numpy(), -(start + 2))


def test_if_with_a_declined_node_stays_with_the_runtime():
    graph = flagged(True, False)
    hidden, weight = graph.op("Neg", "x"), graph.constant(normal(80))
    chosen = graph.branch(
        "flag", lambda g: [on_cpu(g, g.op("Add", hidden, weight))], lambda g: [g.op("Mul", hidden, weight)]
    )
    session = graph.assert_matches_cpu(*chosen, fallback=True)
    assert partition_sizes(session) == [1, 1, 1]
    assert declined_ops(session) == ["If", "Scaler"]


@both_providers
def test_scan_body_reads_outer_values_and_constants(provider):
    graph = Graph(*({"rows": normal((n, 9)), "start": normal(9)} for n in (4, 1)))
    bias, weight = graph.op("Neg", "start"), graph.constant(normal((9, 9)))
    body = graph.child()
    state, row = body.input("state", np.float32, [9]), body.input("row", np.float32, [9])
    new = body.op("Tanh", body.op("Sum", body.op("MatMul", state, weight), row, bias))
    outputs = graph.multi("Scan", 2, "start", "rows", body=body.body(new, body.op("Neg", new)), num_scan_inputs=1)
    session = graph.assert_matches_cpu(*(graph.op("Relu", y) for y in outputs), fallback=True, provider=provider)
    assert declined_ops(session) == ([] if PASSES_CAPTURES else ["Scan"])


@pytest.mark.parametrize("lengths", [(5,), (5, 1, 6)])
@pytest.mark.parametrize(("axes", "directions"), [([0, 1], [1, 0]), ([-2, -1], [0, 1])])
def test_scan_along_any_axis_in_either_direction(lengths, axes, directions):
    graph = Graph(*({"rows": normal((n, 3)), "columns": normal((3, n)), "start": normal(3)} for n in lengths))
    body = graph.child()
    state, row, column = (body.input(name, np.float32, [3]) for name in ("state", "row", "column"))
    new = body.op("Add", body.op("Mul", state, row), column)
    forms = {f"scan_{side}_axes": axes for side in ("input", "output")}
    forms |= {"scan_input_directions": directions, "scan_output_directions": directions[::-1]}
    step = body.body(new, body.op("Neg", new), body.op("Less", state, row))
    outputs = graph.multi("Scan", 3, "start", "rows", "columns", body=step, num_scan_inputs=2, **forms)
    graph.assert_matches_cpu(*outputs, fallback=not PASSES_CAPTURES)


def batched_scan(sizes, lengths=None, **attributes):
    """A Scan of opset 8, with a feed for each batch and length."""
    feeds = ({"rows": normal((b, n, 3)), "more": normal((b, n, 3)), "start": normal((b, 3))} for b, n in sizes)
    graph = Graph(*(feed | {"bias": normal(3)} for feed in feeds), opset=8)
    bias, body = graph.op("Neg", "bias"), graph.child()
    state, row, other = (body.input(name, np.float32, [3]) for name in ("state", "row", "other"))
    new = body.op("Sum", body.op("Mul", state, row), other, bias)
    step = body.body(new, body.op("Neg", new), body.op("Less", state, row))
    return graph, graph.multi("Scan", 3, lengths, "start", "rows", "more", body=step, num_scan_inputs=2, **attributes)


@pytest.mark.parametrize("sizes", [[(2, 5)], [(3, 4), (1, 1), (2, 7)]])
@pytest.mark.parametrize("attributes", [{}, {"directions": [0, 1]}])
def test_scan_of_opset_8_has_a_batch_axis(sizes, attributes):
    graph, outputs = batched_scan(sizes, **attributes)
    graph.assert_matches_cpu(*outputs, fallback=not PASSES_CAPTURES)


def test_scan_of_opset_8_with_lengths_is_declined():
    graph, outputs = batched_scan([(2, 5)], lengths=[5, 3])
    session = graph.assert_matches_cpu(*outputs, fallback=True)
    assert [node["reason"] for node in session.report()["declined"]] == ["sequence_lens is not supported"]


@pytest.mark.skipif(not PASSES_CAPTURES, reason="an older runtime runs the Scan itself")
def test_scan_of_unequal_lengths_raises():
    graph = Graph(*({"a": normal((n, 3)), "b": normal((4 * n, 3))} for n in (1, 2)))
    body = graph.child()
    step = body.body(body.op("Add", *(body.input(name, np.float32, [3]) for name in ("left", "right"))))
    session = Session(graph.model(graph.op("Scan", "a", "b", body=step, num_scan_inputs=2)))
    with pytest.raises(PROVIDER_ERRORS, match="scanned inputs have the lengths"):
        session.run(None, graph.feeds[0])


def test_sequence_map_body():
    graph = Graph({"x": normal((5, 80))})
    captured, weight = graph.op("Neg", graph.op("Gather", "x", 0)), graph.constant(normal(80))
    body = graph.child()
    mapping = body.body(body.op("Sum", body.input("part", np.float32, [None, 80]), captured, weight))
    mapping.output[0].type.tensor_type.elem_type = mapping.input[0].type.tensor_type.elem_type
    mapped = graph.op("SequenceMap", graph.op("SplitToSequence", graph.op("Relu", "x"), [2, 3]), body=mapping)
    session = graph.assert_matches_cpu(graph.op("ConcatFromSequence", mapped, axis=0), fallback=True)
    assert any("Sum" in dispatch["ops"] for dispatch in session.dispatches())
