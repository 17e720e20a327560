"""TopK and Unique."""

import numpy as np
import pytest

from harness import FUSED, PROVIDER_ERRORS, Const, Graph, assert_matches_cpu, integers, normal


def stable_top(x, k, *, largest=True):
    """Along the last axis, with ties in the order of their indices."""
    order = np.argsort(x[..., ::-1] if largest else x, kind="stable")
    indices = (x.shape[-1] - 1 - order[..., ::-1] if largest else order)[..., :k]
    return [np.take_along_axis(x, indices, -1), indices]


def test_top_k_on_each_axis_with_ties():
    graph = Graph({"x": integers((5, 6, 70), -3, 3, np.float32)})
    cases = [(0, 5, 1), (1, 1, 0), (-1, 33, 1), (2, 0, 1)]
    graph.assert_matches_cpu(*(y for a, k, big in cases for y in graph.multi("TopK", 2, "x", [k], axis=a, largest=big)))


@pytest.mark.parametrize(("dtype", "debug"), [(np.float32, ""), (np.int64, "minimum_limits")])
def test_any_length_and_k_share_a_program(dtype, debug):
    cases = [(3, 1, 1), (700, 3, 2), (0, 5, 2), (2, 0, 0), (2, 2048, 2048), (3, 2049, 2049), (2, 9000, 1)]
    cases += [(1, 20_001, 50), (2, 11_000, 3000), (1, 13_000, 13_000)]
    graph = Graph(*({"x": integers((rows, n), -999, 999, dtype), "k": [k]} for rows, n, k in cases))
    session = graph.assert_matches_cpu(
        *graph.multi("TopK", 2, "x", "k"), expect=lambda x, k: stable_top(x, k[0]), options={"debug": debug}
    )
    assert session.counts()["compiles"] == 1


@pytest.mark.parametrize("dtype", [np.int8, np.uint32, np.uint64, np.float16, np.float64])
def test_top_k_orders_the_extremes(dtype):
    if np.issubdtype(dtype, np.floating):
        x = np.array([0.0, np.nan, -0.0, np.inf, np.finfo(dtype).tiny, -np.nan, -np.inf, -1, 0.0, 2], dtype)
    else:
        x = np.array([1, np.iinfo(dtype).max, 0, np.iinfo(dtype).min, np.iinfo(dtype).max - 1] * 2, dtype)
    largest = dtype != np.uint32
    assert_matches_cpu("TopK", x, Const([10]), outputs=2, largest=largest, expect=stable_top(x, 10, largest=largest))


def test_k_as_an_attribute():
    assert_matches_cpu("TopK", normal((2, 1, 2, 1, 1, 9, 1, 3)), outputs=2, k=4, axis=5, opset=9)


def test_k_computed_on_the_device():
    graph = Graph(*({"x": normal((40,), mean=mean)} for mean in (0, 1, -9, 9)))
    k = graph.op("ReduceSum", graph.op("Cast", graph.op("Greater", "x", 0.0), to=7))
    assert graph.assert_matches_cpu(*graph.multi("TopK", 2, "x", k)).counts()["compiles"] == 2


def test_k_out_of_range():
    graph = Graph({"x": normal((4,)), "k": [2]})
    session = graph.assert_matches_cpu(*graph.multi("TopK", 2, "x", "k"))
    for k in (5, -1):
        with pytest.raises(PROVIDER_ERRORS, match="k must be from 0"):
            session.run(None, {"x": normal((4,)), "k": np.array([k])})


def numpy_unique(x, axis, *, by_value):
    y, firsts, inverse, counts = np.unique(x, True, True, True, axis)
    order = np.arange(len(firsts)) if by_value else np.argsort(firsts)
    return [np.take(y, order, axis or 0), firsts[order], np.argsort(order)[inverse.ravel()], counts[order]]


@pytest.mark.parametrize("by_value", [0, 1])
def test_unique_elements(by_value):
    cases = [((3, 4), 3), ((0, 2), 1), ((1, 1), 1), ((50, 90), 2000)]
    graph = Graph(*({"x": integers(shape, -spread, spread, np.float32)} for shape, spread in cases))
    session = graph.assert_matches_cpu(
        *graph.multi("Unique", 4, "x", sorted=by_value), expect=lambda x: numpy_unique(x, None, by_value=by_value)
    )
    assert session.counts()["compiles"] == 2


@pytest.mark.parametrize(("shape", "axis", "dtype"), [((2, 30, 2), -2, np.int8), ((2500, 5), 0, np.int64)])
def test_unique_slices(shape, axis, dtype):
    assert_matches_cpu("Unique", integers(shape, -1, 2, dtype), outputs=4, axis=axis, sorted=axis == 0)


def test_unique_bool_and_special_floats():
    graph = Graph({"b": integers(9, 0, 2, bool), "x": np.array([np.nan, 0.0, 1, -0.0, np.nan], np.float16)})
    outputs = graph.op("Unique", "b"), graph.op("Unique", "x")
    graph.assert_matches_cpu(*outputs, expect=lambda b, x: [np.unique(b), np.unique(x)])


@pytest.mark.parametrize(("shape", "axis"), [((0, 3), 0), ((3, 0), 0), ((3, 0), 1)])
def test_unique_of_an_empty_tensor(shape, axis):
    x = normal(shape)
    assert_matches_cpu("Unique", x, outputs=4, axis=axis, expect=numpy_unique(x, axis, by_value=True))


def test_keys_and_indices_take_fused_maps():
    graph = Graph({"x": normal((3, 50))})
    indices = graph.multi("TopK", 2, graph.op("Mul", "x", graph.op("Abs", "x")), [4])[1]
    assert len(graph.assert_matches_cpu(graph.op("Add", indices, 7), options=FUSED).dispatches()) == 1
