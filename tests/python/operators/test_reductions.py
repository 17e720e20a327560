"""The Reduce operators, ArgMax, ArgMin and Hardmax."""

import numpy as np
import pytest

from harness import PROVIDER_ERRORS, Const, Graph, assert_matches_cpu, integers, normal, uniform

REDUCTIONS = [
    f"Reduce{name}" for name in ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_reductions(dtype):
    graph = Graph({"x": uniform((2, 5, 3), 1, 9, dtype)})
    exact = REDUCTIONS[:-1] if dtype == np.int32 else REDUCTIONS
    graph.assert_matches_cpu(*(graph.op(op, "x", [0, -1], keepdims=0) for op in exact))


def test_axes_as_an_attribute_as_an_input_and_absent():
    assert_matches_cpu("ReduceL1", normal((2, 1, 2, 3, 1, 2, 2, 3)), axes=[1, 3, 7], opset=13)
    graph = Graph(*({"x": normal((3, 4, 5)), "axes": [axis]} for axis in (0, -1)))
    graph.assert_matches_cpu(graph.op("ReduceL2", "x", "axes"), graph.op("ReduceMin", "x", keepdims=0))


def test_no_axes_still_applies_the_function():
    graph = Graph({"x": normal((2, 3))})
    outputs = (graph.op(op, "x", noop_with_empty_axes=1) for op in ("ReduceSum", "ReduceL2", "ReduceSumSquare"))
    graph.assert_matches_cpu(*outputs, expect=lambda x: [x, np.abs(x), x * x])


def test_zero_size_reductions():
    graph = Graph({"x": normal((2, 0))})
    totals = [0, np.nan, -np.inf, np.inf, 1, 0, 0, 0, -np.inf, -np.inf]
    graph.assert_matches_cpu(
        *(graph.op(op, "x", [axis], keepdims=0) for axis in (1, 0) for op in REDUCTIONS),
        expect=lambda x: [np.full(n, total, np.float32) for n in (2, 0) for total in totals],
    )


def test_log_sum_exp_of_extreme_values():
    x = np.float32([[1e4, 1e4], [-1e4, -np.inf], [-np.inf, -np.inf], [np.inf, 0]])
    assert_matches_cpu("ReduceLogSumExp", x, Const([1]), keepdims=0, expect=[np.logaddexp(*x.T)])
    n = np.array([[2**60, 2**60, 2**60], [-5, -5, -(2**62)]])
    assert_matches_cpu("ReduceLogSumExp", n, Const([1]), keepdims=0, expect=[np.array([2**60 + 1, -4])])


def test_integer_sums_may_exceed_the_type_on_the_way():
    graph = Graph({"x": np.int32([[3, 4], [-3, -4]]) * 400_000_001})
    outputs = (graph.op(op, "x", [1], keepdims=0) for op in ("ReduceMean", "ReduceL2"))
    graph.assert_matches_cpu(
        *outputs, expect=lambda x: [np.int32([1, -1]) * 1_400_000_003, np.int32([2_000_000_005] * 2)]
    )


def test_nan_is_the_greatest_and_the_least():
    graph = Graph({"x": [[[1, np.nan, 3]]]})
    outputs = graph.op("ReduceMax", "x"), graph.op("ReduceMin", "x"), graph.op("MaxPool", "x", kernel_shape=[3])
    graph.assert_matches_cpu(*outputs, expect=lambda x: [x.max(keepdims=True)] * 3)


def test_a_negative_axis_of_an_empty_tensor_is_reduced():
    assert_matches_cpu("ReduceSum", normal((2, 0)), Const([-1]), expect=[np.zeros((2, 1), np.float32)])


def test_extremes_of_bool():
    graph = Graph({"x": integers((9, 2), 0, 2, bool)})
    graph.assert_matches_cpu(graph.op("ReduceMax", "x", [1]), graph.op("ReduceMin", "x", [1]))


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int8, np.uint32, np.int64])
def test_positions_of_extremes(dtype):
    graph = Graph({"x": integers((3, 300), -20, 20, dtype)})
    first, last = graph.op("ArgMax", "x", axis=1, keepdims=0), graph.op("ArgMin", "x", axis=-1, select_last_index=1)
    graph.assert_matches_cpu(first, last, expect=lambda x: [x.argmax(1), 299 - x[:, ::-1].argmin(1, keepdims=True)])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_positions_of_special_values(dtype):
    graph = Graph({"x": np.array([[-0.0, 0, -0.0], [-np.inf] * 3, [1, np.nan, np.nan], [0, np.inf, -np.inf]], dtype)})
    outputs = (graph.op(op, "x", axis=1, keepdims=0) for op in ("ArgMax", "ArgMin"))
    graph.assert_matches_cpu(*outputs, expect=lambda x: [x.argmax(1), x.argmin(1)])


def test_position_in_one_long_row():
    assert_matches_cpu("ArgMax", normal(300_001), dynamic=True)


def test_position_among_no_elements_is_an_error():
    with pytest.raises(PROVIDER_ERRORS, match="no elements to choose from"):
        assert_matches_cpu("ArgMax", normal((0, 2)), expect=[])


@pytest.mark.parametrize("opset", [11, 13])
def test_hardmax(opset):
    graph = Graph({"x": integers((2, 3, 4), 0, 3, np.float32)}, opset=opset)
    graph.assert_matches_cpu(graph.op("Hardmax", "x"), graph.op("Hardmax", "x", axis=0))
