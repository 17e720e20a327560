"""A sequence that is only built and then concatenated stays on the device."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from provider_models import declined_ops, on_cpu

from harness import PASSES_CAPTURES, PROVIDER_ERRORS, Graph, Session, normal

pytestmark = pytest.mark.skipif(not PASSES_CAPTURES, reason="an older runtime keeps every sequence")

joins = pytest.mark.parametrize(
    "join", [{"axis": 0}, {"axis": -1}, {"axis": 1, "new_axis": 1}, {"axis": -1, "new_axis": 1}]
)


def appending(graph, trips, sequences, *elements):
    """A Loop's carried tensor, then its sequences. Each element is a function of the body, the turn and that tensor."""
    body = graph.child()
    turn, go_on = body.input("turn", np.int64, []), body.input("go_on", bool, [])
    total = body.input("total", np.float32, [2, 3])
    names = [f"parts{i}" for i in range(len(sequences))]
    longer = [body.op("SequenceInsert", x, make(body, turn, total)) for x, make in zip(names, elements, strict=True)]
    step = body.body(go_on, *longer, body.op("Add", total, "x"))
    for place, name in enumerate(names):
        step.input.insert(2 + place, helper.make_tensor_sequence_value_info(name, TensorProto.FLOAT, None))
    *results, last = graph.multi("Loop", len(names) + 1, trips, True, *sequences, "x", body=step)
    return last, *results


def negated(body, _, total):
    return body.op("Neg", total)


def counted(*trips):
    return Graph(*({"x": normal((2, 3)), "trips": n} for n in trips))


@joins
def test_built_without_a_loop(join):
    graph = counted(0)
    sequence = graph.op("SequenceInsert", graph.op("SequenceConstruct", "x", graph.op("Neg", "x")), normal((2, 3)))
    graph.assert_matches_cpu(graph.op("ConcatFromSequence", sequence, **join))


@joins
@pytest.mark.parametrize("trips", [3, "trips"])
def test_built_before_in_and_after_a_loop(join, trips):
    graph = counted(7, 0, 1)
    last, sequence = appending(graph, trips, [graph.op("SequenceConstruct", "x")], negated)
    graph.assert_matches_cpu(graph.op("ConcatFromSequence", graph.op("SequenceInsert", sequence, last), **join))


def test_two_sequences_of_which_one_has_elements_of_any_length():
    def first_columns(body, turn, total):
        return body.op("Slice", total, [0], body.op("Unsqueeze", turn, [0]), [1])

    graph = counted(5, 1, 2)
    empties = [graph.op("SequenceEmpty", dtype=TensorProto.FLOAT) for _ in range(2)]
    last, ragged, even = appending(graph, "trips", empties, first_columns, negated)
    joined = graph.op("ConcatFromSequence", even, axis=0, new_axis=1), graph.op("ConcatFromSequence", ragged, axis=1)
    graph.assert_matches_cpu(last, *joined, optimize=False)


def test_empty_sequence_raises():
    graph = counted(0)
    _, sequence = appending(graph, "trips", [graph.op("SequenceEmpty", dtype=TensorProto.FLOAT)], negated)
    with pytest.raises(PROVIDER_ERRORS, match="the sequence is empty"):
        Session(graph.model(graph.op("ConcatFromSequence", sequence, axis=0))).run(None, graph.feeds[0])


@pytest.mark.parametrize("obstacle", ["another reader", "a position", "a node on the CPU"])
def test_any_other_sequence_stays_on_the_cpu(obstacle):
    graph = counted(0)
    negative = graph.op("Neg", "x")
    start = graph.op("SequenceConstruct", "x", negative)
    element = on_cpu(graph, negative) if obstacle == "a node on the CPU" else graph.op("Abs", "x")
    sequence = graph.op("SequenceInsert", start, element, 0 if obstacle == "a position" else None)
    others = [graph.op("SequenceLength", start)] if obstacle == "another reader" else []
    session = graph.assert_matches_cpu(graph.op("ConcatFromSequence", sequence, axis=0), *others, fallback=True)
    assert {"SequenceConstruct", "SequenceInsert", "ConcatFromSequence"} <= set(declined_ops(session))
