"""The 8-bit floats in Cast, QuantizeLinear and DequantizeLinear."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from harness import PROVIDER_ERRORS, Graph, assert_matches_cpu, normal, uniform

NAMES = ["FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ"]
each_type = pytest.mark.parametrize("to", [getattr(TensorProto, name) for name in NAMES], ids=NAMES)


def every_value(to):
    return np.arange(256, dtype=np.uint8).view(helper.tensor_dtype_to_np_dtype(to))


@each_type
def test_widening_every_byte(to):
    graph = Graph({"x": every_value(to)})
    graph.assert_matches_cpu(*(graph.op("Cast", "x", to=wide) for wide in (TensorProto.FLOAT, TensorProto.FLOAT16)))


@each_type
@pytest.mark.parametrize("saturate", [0, 1])
def test_narrowing_each_value_each_tie_and_their_neighbours(to, saturate):
    values = every_value(to).astype(np.float32)
    finite = np.sort(values[np.isfinite(values)])
    ties = (finite[1:] + finite[:-1]) / 2
    beyond = [sign * finite[-1] * factor for sign in (1, -1) for factor in (1.01, 1.2, 1e9)]
    x = np.float32([*values, *ties, *np.nextafter(ties, np.inf), *np.nextafter(ties, -np.inf), *beyond, 1e-30])
    assert_matches_cpu("Cast", x, to=to, saturate=saturate)


@each_type
def test_quantising_and_back_along_an_axis(to):
    graph = Graph({"x": normal((5, 7), scale=100)})
    parameters = uniform(7, 0.1, 2), np.zeros(7, helper.tensor_dtype_to_np_dtype(to))
    quantised = graph.op("QuantizeLinear", "x", *parameters)
    graph.assert_matches_cpu(quantised, graph.op("DequantizeLinear", quantised, *parameters), optimize=False)


@each_type
def test_weights_of_a_product(to):
    graph = Graph({"x": normal((20, 32))})
    weights = graph.op("DequantizeLinear", normal((32, 24), helper.tensor_dtype_to_np_dtype(to)), 0.5)
    graph.assert_matches_cpu(graph.op("MatMul", "x", weights), optimize=False)


def test_arithmetic_on_the_bytes_is_declined():
    with pytest.raises(PROVIDER_ERRORS):
        assert_matches_cpu("IsNaN", every_value(TensorProto.FLOAT8E5M2))


@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_powers_of_two(mode):
    graph = Graph({"x": uniform(99, 0.01, 300)}, opset=24)
    narrow = graph.op("Cast", "x", to=TensorProto.FLOAT8E8M0, round_mode=mode)
    scales = every_value(TensorProto.FLOAT8E8M0)[1:]
    outputs = graph.op("Cast", narrow, to=TensorProto.FLOAT), graph.op("Cast", scales, to=TensorProto.FLOAT)
    graph.assert_matches_cpu(*outputs, optimize=False, options={"fusion": "none"}, rtol=0, atol=0)
