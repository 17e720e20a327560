"""64-bit integers stay exact on a device that has none. `--mask no_int64` runs any other test so."""

import numpy as np
import pytest
from onnx import TensorProto

from harness import Const, Graph, assert_matches_cpu, integers, normal

PAIRS = {"debug": "no_int64"}
EDGES = [
    0,
    1,
    2,
    31,
    32,
    33,
    63,
    2**31 - 1,
    2**31,
    2**32 - 1,
    2**32,
    2**32 + 1,
    2**53 + 1,
    2**62 + 2**38 + 1,
    2**63 - 1,
]


def edges(dtype):
    values = np.concatenate([np.array(EDGES, np.int64), integers(10, 0, 2**63 - 1) >> integers(10, 0, 50)])
    return np.concatenate([values, -values]).astype(dtype)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_arithmetic(dtype):
    a, b = np.meshgrid(edges(dtype), edges(dtype))
    divisor = np.where(b == 0, dtype(3), b)
    graph = Graph({"a": a, "b": b, "divisor": divisor})
    binary = {"Add": a + b, "Sub": a - b, "Mul": a * b, "Min": np.minimum(a, b), "Max": np.maximum(a, b)}
    binary |= {"Less": a < b, "LessOrEqual": a <= b, "Equal": a == b, "BitwiseXor": a ^ b}
    outputs = [graph.op(op, "a", "b") for op in binary] + [graph.op(op, "a", "divisor") for op in ("Div", "Mod")]
    expected = [*binary.values(), (a - np.fmod(a, divisor)) // divisor, a % divisor]
    graph.assert_matches_cpu(*outputs, options=PAIRS, expect=lambda **_: expected)


@pytest.mark.parametrize("direction", ["LEFT", "RIGHT"])
def test_shifts(direction):
    a, bits = np.meshgrid(edges(np.uint64), np.arange(64, dtype=np.uint64))
    assert_matches_cpu("BitShift", a, bits, direction=direction, options=PAIRS)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
@pytest.mark.parametrize("to", [TensorProto.FLOAT, TensorProto.INT32, TensorProto.UINT8, TensorProto.BOOL])
def test_casts_from(dtype, to):
    assert_matches_cpu("Cast", edges(dtype), to=to, options=PAIRS, rtol=0, atol=0)


@pytest.mark.parametrize(
    "x", [np.float32([0, -0.9, 2.5, -(2**32), 3e9, -7e15, 9e18]), np.int32([-5, 7]), np.uint32([2**32 - 1])]
)
def test_casts_to(x):
    assert_matches_cpu("Cast", x, to=TensorProto.INT64, options=PAIRS)


def test_sums_sorts_and_products():
    x = integers((6, 5000), -(2**50), 2**50)
    graph = Graph({"x": x})
    weight = integers((5000, 7), -3, 4)
    outputs = graph.op("ReduceSum", "x", [1]), graph.op("ReduceMin", "x"), graph.op("CumSum", "x", 1)
    outputs += (
        graph.multi("TopK", 2, "x", [4000])[0],
        graph.op("MatMul", "x", weight),
        graph.op("Neg", graph.op("Abs", "x")),
    )
    expected = [x.sum(1, keepdims=True), x.min(keepdims=True), x.cumsum(1), -np.sort(-x)[:, :4000], x @ weight, -abs(x)]
    graph.assert_matches_cpu(*outputs, options=PAIRS, expect=lambda **_: expected)


def test_powers_and_large_angles():
    assert_matches_cpu(
        "Pow",
        np.int64([3, -3, 7]),
        Const(np.int64([39, 39, 0])),
        options=PAIRS,
        expect=[np.int64([3**39, -(3**39), 1])],
    )
    assert_matches_cpu("Sin", np.float32([1, 100, -1e5, 3e9, 1e30]), options=PAIRS)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_padding_of_a_length_that_an_input_gives(dtype):
    """The product compares each position with a 64-bit size."""
    graph = Graph({"x": normal((1, 64, 40), dtype), "end": np.int64([27])})
    x = graph.op("Slice", "x", [0], "end", [2])
    y = graph.op("Conv", graph.op("Relu", x), normal((96, 64, 7), dtype, scale=0.1), pads=[3, 3])
    graph.assert_matches_cpu(y, options=PAIRS)
