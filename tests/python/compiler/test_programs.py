"""When a model compiles again, and what becomes of its weights."""

import numpy as np
import pytest
from onnx import TensorProto

from harness import PASSES_CAPTURES, Graph, Session, device, normal


def test_failed_guard_compiles_again_and_both_programs_stay():
    shapes = [((4, 6), (4, 6)), ((3, 5), (3, 5)), ((3, 5), (1, 5)), ((7, 2), (7, 2)), ((2, 9), (1, 9))]
    g = Graph(*({"a": normal(a), "b": normal(b)} for a, b in shapes))
    assert g.assert_matches_cpu(g.op("Add", "a", "b")).counts()["compiles"] == 2


def test_size_that_only_the_host_sees_needs_no_new_plan():
    g = Graph(*({"x": normal((3, 4)), "other": normal(n)} for n in (5, 9, 30)))
    rank = g.op("Size", g.op("Shape", "other"))
    session = g.assert_matches_cpu(g.op("Mul", "x", g.op("Cast", rank, to=TensorProto.FLOAT)), optimize=False)
    assert session.counts()["plans"] == 1


@pytest.mark.parametrize(("options", "bytes_each"), [({}, 4), ({"precision": "fp16"}, 2)])
def test_only_the_packed_copy_of_a_weight_stays(options, bytes_each):
    bytes_each = bytes_each if device().matrices else 4
    weight = normal((96, 200), scale=0.1)
    feeds = [{"x": normal((5, 96)), "y": normal(y)} for y in [(5, 200), (1, 200), (5, 200)]]
    g = Graph(*feeds)
    g.input("x", np.float32, ["rows", 96])
    tolerance = 1e-2 if options else None  # The operands are rounded to float16.
    y = g.op("Add", g.op("MatMul", "x", weight), "y")
    session = g.assert_matches_cpu(y, options=options, rtol=tolerance, atol=tolerance)
    assert session.counts()["compiles"] == 2
    assert session.report()["memory"]["weights"] == weight.size * bytes_each


@pytest.mark.skipif(not PASSES_CAPTURES, reason="the runtime keeps an If that captures an input")
def test_packed_weight_is_rebuilt_for_a_branch_that_reads_it_as_it_was():
    g = Graph(*({"x": normal((6, 45)), "flag": np.array(flag)} for flag in (True, False, True)))
    weight = g.constant(normal((45, 24)))
    yes, no = g.child(), g.child()
    branches = {
        "then_branch": yes.body(yes.op("MatMul", "x", weight)),
        "else_branch": no.body(no.op("Mul", no.op("ReduceMax", "x"), weight)),
    }
    g.assert_matches_cpu(g.op("If", "flag", **branches))


def test_scratch_memory_is_shared_along_a_chain():
    g = Graph({"x": normal((64, 64))})
    y = "x"
    for _ in range(8):
        y = g.op("Softmax", y, axis=-1)
        y = g.op("Transpose", y)
    session = Session(g.model(y), {"fusion": "none"}, optimize=False)
    session.run(None, g.feeds[0])
    assert len(session.dispatches()) >= 8
    memory = session.report()["memory"]
    assert 2 * 64 * 64 * 4 <= memory["scratch_live"] <= memory["scratch"] <= 3 * 64 * 64 * 4


def test_scratch_memory_of_one_large_run_is_given_up_after_many_small_ones():
    g = Graph({"x": normal((4096, 1))}, {"x": normal((2, 1))})
    y = g.op("ReduceMax", g.op("Neg", g.op("Mul", "x", normal(6144))), keepdims=0)
    session = Session(g.model(y), {"fusion": "none"})
    session.run(None, g.feeds[0])
    results, held = [], []
    for _ in range(40):
        results.append(session.run(None, g.feeds[1])[0])
        held.append(session.report()["memory"]["device"])
    assert held[0] == held[30]
    assert held[30] - held[-1] > session.report()["memory"]["scratch"] / 2
    assert len(set(map(float, results))) == 1
