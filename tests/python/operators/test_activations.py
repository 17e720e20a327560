"""Activation functions, standard and contributed."""

import math

import numpy as np
import pytest

from harness import CONTRIB, PROVIDER_ERRORS, Const, Graph, assert_matches_cpu, normal, reference

ACTIVATIONS = [
    *((op, {}) for op in ["Relu", "Sigmoid", "HardSwish", "Mish", "Softplus", "Softsign", "Selu", "Gelu"]),
    *((op, {"alpha": 0.7}) for op in ["Elu", "LeakyRelu", "ThresholdedRelu", "Swish"]),
    ("Gelu", {"approximate": "tanh"}),
    ("HardSigmoid", {"alpha": 0.3, "beta": 0.4}),
    ("Selu", {"alpha": 2.0, "gamma": 3.0}),
    ("Shrink", {"bias": 0.5, "lambd": 1.5}),
]


def gelu(x):
    return (0.5 * x * (1 + np.vectorize(math.erf)(x / math.sqrt(2)))).astype(x.dtype)


def samples(dtype=np.float32):
    return np.concatenate([normal(60, scale=3), [-1e4, -90, -20, 0, 20, 90, 1e4]]).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_activations(dtype):
    def applied(x):
        graph = Graph({"x": x}, opset=24)
        return graph, [graph.op(op, "x", **attributes) for op, attributes in ACTIVATIONS]

    def in_float32(x):
        """On Arm, the CPU provider's own float16 Gelu loses the negative tail."""
        graph, outputs = applied(np.float32(x))
        return [y.astype(dtype) for y in reference(graph.model(*outputs), graph.feeds)[0]]

    graph, outputs = applied(samples(dtype))
    graph.assert_matches_cpu(*outputs, expect=in_float32)


def test_activations_in_float64():
    graph = Graph({"x": samples(np.float64)})
    outputs = (graph.op(op, "x") for op in ("Softplus", "Mish", "Gelu"))
    graph.assert_matches_cpu(*outputs, expect=lambda x: [np.logaddexp(0, x), x * np.tanh(np.logaddexp(0, x)), gelu(x)])


@pytest.mark.parametrize(("op", "function"), [("Tanh", np.tanh), ("Erf", np.vectorize(math.erf))])
def test_one_plus_a_function_as_a_spelled_out_gelu_has_it(op, function):
    ends = np.float32([-np.inf, -1e30, -12, 0, 12, 1e30, np.inf, np.nan])
    graph = Graph({"x": np.concatenate([ends, np.linspace(-10, 10, 4001, dtype=np.float32)])})
    y = graph.op("Add", graph.op(op, "x"), np.float32(1))
    settings = {"options": {"fusion": "all"}, "rtol": 0, "atol": 4e-7}
    session = graph.assert_matches_cpu(y, expect=lambda x: [np.float32(1 + function(np.float64(x)))], **settings)
    np.testing.assert_array_equal(session.run(None, {"x": graph.feeds[0]["x"]})[0][:8], [0, 0, 0, 1, 2, 2, 2, np.nan])


def test_division_by_a_power_of_two_is_exact():
    x = np.concatenate([normal(60), np.float32([0, -0.0, np.inf, -np.inf, np.nan, 3e38])])
    graph, divisors = Graph({"x": x}), np.float32([8, -0.25, 2.0**62, 2.0**-70])
    with np.errstate(over="ignore"):
        want = [x / divisor for divisor in divisors]
    graph.assert_matches_cpu(*(graph.op("Div", "x", each) for each in divisors), expect=lambda x: want, rtol=0, atol=0)


def test_celu():
    assert_matches_cpu("Celu", samples(), alpha=2.0)


def test_experimental_activations():
    graph = Graph({"x": normal((2, 3, 4, 5), scale=20)}, opset=9)
    outputs = [graph.op(op, "x", alpha=1.5, beta=0.3) for op in ("Affine", "ParametricSoftplus", "ScaledTanh")]
    scaled = graph.op("ImageScaler", "x", scale=0.5, bias=[1.0, 2.0, 3.0])
    graph.assert_matches_cpu(*outputs, scaled, graph.op("ThresholdedRelu", "x"), graph.op("Clip", "x", min=-1.0))


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_prelu(dtype):
    x, slope = normal((2, 3, 5), dtype, scale=9), normal((3, 1), dtype, scale=3)
    assert_matches_cpu("PRelu", x, slope, expect=[np.where(x < 0, x * slope, x)])


def test_shrink_of_integers():
    assert_matches_cpu("Shrink", np.arange(-6, 7, dtype=np.int8), bias=2.5, lambd=1.5)
    assert_matches_cpu("Shrink", [2**60 + 1, -(2**60)], bias=2.0, expect=[np.array([2**60 - 1, 2 - 2**60])])


def test_clip():
    graph = Graph({"x": normal(20), "low": -0.5, "n": np.arange(-5, 5, dtype=np.int8)})
    crossed = graph.op("Clip", "x", 1.0, "low")
    graph.assert_matches_cpu(graph.op("Clip", "x", "low"), crossed, graph.op("Clip", "n", None, np.int8(2)))


def test_contributed_forms_of_gelu():
    graph = Graph({"x": normal((2, 3, 7), scale=4), "bias": normal(7)})
    plain = [graph.op(op, "x", domain=CONTRIB) for op in ("Gelu", "FastGelu", "QuickGelu")]
    biased = [graph.op(op, "x", "bias", domain=CONTRIB) for op in ("BiasGelu", "FastGelu")]
    graph.assert_matches_cpu(*plain, *biased, graph.op("QuickGelu", "x", alpha=1.0, domain=CONTRIB))


def test_bias_split_gelu():
    x, bias = normal((2, 3, 10)), normal(10)
    left, right = np.split(x + bias, 2, -1)
    assert_matches_cpu("BiasSplitGelu", x, Const(bias), domain=CONTRIB, dynamic=True, expect=[left * gelu(right)])


def test_bias_add():
    x, bias, skip = normal((2, 3, 5), np.float16), normal(5, np.float16), normal((2, 3, 5), np.float16)
    assert_matches_cpu("BiasAdd", x, bias, skip, domain=CONTRIB, expect=[x + bias + skip])


def test_bias_of_the_wrong_length_is_an_error():
    with pytest.raises(PROVIDER_ERRORS, match="the bias has the shape"):
        assert_matches_cpu("BiasGelu", normal((2, 3)), normal(4), domain=CONTRIB, expect=[])
