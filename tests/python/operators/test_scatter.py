"""Scatter, ScatterElements, ScatterND and MaxUnpool."""

import numpy as np
import pytest

from harness import PROVIDER_ERRORS, Const, Graph, assert_matches_cpu, integers, normal, uniform

REDUCTIONS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def test_elements_with_duplicates_and_every_reduction():
    graph = Graph({"x": normal((3, 4, 5)), "at": integers((2, 9, 4), -4, 4), "new": normal((2, 9, 4))})
    names = ["none", *REDUCTIONS]
    graph.assert_matches_cpu(*(graph.op("ScatterElements", "x", "at", "new", axis=-2, reduction=r) for r in names))


def test_few_updates_are_one_dispatch():
    shape = (2, 1, 2, 1, 1, 2, 1, 300)
    inputs = integers(shape, dtype=np.uint8), integers((1,) * 7 + (50,), 0, 300, np.int32)
    session = assert_matches_cpu("Scatter", *inputs, integers(inputs[1].shape, dtype=np.uint8), axis=7, opset=9)
    assert len(session.dispatches()) == 1


@pytest.mark.parametrize(("reduction", "debug"), [("none", ""), ("add", ""), ("add", "minimum_limits")])
def test_rows_with_few_and_many_updates(reduction, debug):
    def feed(rows, count):
        values = [integers((n, 3), -9, 9, np.float32) for n in (rows, count)]
        return {"x": values[0], "at": integers((count, 1), -rows, rows), "new": values[1]}

    def expect(x, at, new):
        y = x.copy()
        for row, update in zip(at[:, 0], new, strict=True):
            y[row] = update + (y[row] if reduction == "add" else 0)
        return [y]

    graph = Graph(feed(5, 3), feed(4, 0), feed(3000, 700), feed(2, 9000), feed(2000, 5000))
    y = graph.op("ScatterND", "x", "at", "new", reduction=reduction)
    graph.assert_matches_cpu(y, expect=expect, rtol=0, atol=0, options={"debug": debug})


@pytest.mark.parametrize(
    ("dtype", "reduction"),
    [(bool, "add"), (np.int8, "mul"), (np.uint64, "max"), (np.float16, "min"), (np.float64, "add")],
)
def test_types(dtype, reduction):
    x, new, at = integers((3, 4), -1, 6, dtype), integers((2, 20), -1, 6, dtype), integers((2, 20, 2), -3, 3)
    y = x.copy()
    REDUCTIONS[reduction].at(y, (at[..., 0], at[..., 1]), new)
    assert_matches_cpu("ScatterND", x, at, new, reduction=reduction, expect=[y])


def test_constant_indices_and_indices_without_coordinates():
    assert_matches_cpu("ScatterND", normal((2, 3, 4)), Const([[1, 2], [0, 0], [1, 2]]), normal((3, 4)), opset=11)
    new = normal((2, 3))
    assert_matches_cpu("ScatterND", normal((3,)), integers((2, 0)), new, expect=[new[1]])


def test_masked_assignment():
    graph = Graph(*({"x": normal((4, 6), mean=mean)} for mean in (0, -9, 9)))
    at = graph.op("Transpose", graph.op("NonZero", graph.op("Greater", "x", 0.0)))
    graph.assert_matches_cpu(graph.op("ScatterND", "x", at, graph.op("Neg", graph.op("GatherND", "x", at))))


@pytest.mark.parametrize("reduction", ["none", "add"])
def test_an_index_out_of_range_fails_the_run(reduction):
    graph = Graph(*({"x": normal((n,)), "at": [0, 1], "new": normal((2,))} for n in (3, 4)))
    session = graph.assert_matches_cpu(graph.op("ScatterElements", "x", "at", "new", reduction=reduction))
    for rows, index in [(3, 3), (3, -4), (3, 2**32), (0, 0)]:
        with pytest.raises(PROVIDER_ERRORS, match="out of range"):
            session.run(None, {"x": normal((rows,)), "at": np.array([0, index]), "new": normal((2,))})


def test_max_unpool():
    x, at = uniform((2, 2, 3, 4)), integers((2, 2, 3, 4), 0, 100)
    graph = Graph({"x": x, "at": at, "shape": [2, 2, 7, 9]})
    padded = graph.op("MaxUnpool", "x", "at", kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 0])
    shaped = graph.op("MaxUnpool", "x", "at", "shape", kernel_shape=[2, 2], strides=[2, 2])
    session = graph.assert_matches_cpu(padded, shaped)
    with pytest.raises(PROVIDER_ERRORS, match="out of range"):
        session.run(None, {**graph.feeds[0], "at": -at})


def test_max_unpool_with_default_strides():
    x, at = uniform((1, 2, 3), dtype=np.float16), np.array([[[0, 2, 3], [5, 6, 7]]])
    y = np.zeros((1, 2, 4), np.float16)
    y.flat[at] = x
    assert_matches_cpu("MaxUnpool", x, at, kernel_shape=[2], opset=9, expect=[y])
