"""Small models on which GPU providers commonly go wrong: range, precision and device limits."""

import numpy as np
from onnx import TensorProto

from harness import Graph, integers, normal

# Range and precision


def standardize(x, axis, epsilon=1e-5):
    centred = np.float64(x) - np.float64(x).mean(axis, keepdims=True)
    return centred / np.sqrt((centred**2).mean(axis, keepdims=True) + epsilon)


def outliers():
    x = normal((3, 384), scale=20, dtype=np.float16)
    x[:, 5], x[1, 200] = 900, -3000
    return x


def test_layer_norm_f16_outliers():
    """float16 LayerNormalization survives values whose squares exceed 65504."""
    g = Graph({"x": outliers()})
    scale, bias = normal((2, 384), dtype=np.float16)
    y = g.op("LayerNormalization", "x", scale, bias)
    g.assert_matches_cpu(y, expect=lambda x: [np.float16(standardize(x, -1) * scale + bias)])


def test_layer_norm_f16_decomposed():
    """Stricter than ONNX: a float16 layer norm spelled as separate operators keeps its variance finite."""
    g = Graph({"x": outliers()}, opset=14)
    scale, bias = normal((2, 384), dtype=np.float16)
    centred = g.op("Sub", "x", g.op("ReduceMean", "x", axes=[-1]))
    variance = g.op("ReduceMean", g.op("Pow", centred, np.float16(2)), axes=[-1])
    unit = g.op("Div", centred, g.op("Sqrt", g.op("Add", variance, np.float16(1e-4))))
    y = g.op("Add", g.op("Mul", unit, scale), bias)
    g.assert_matches_cpu(y, expect=lambda x: [np.float16(standardize(x, -1, 1e-4) * scale + bias)])


def test_reduce_f16_long_rows():
    """float16 reductions whose results fit do not overflow or stall on the way."""
    g = Graph({"x": normal((2, 5000), mean=40, scale=5, dtype=np.float16)})
    outputs = (g.op(op, "x", np.int64([-1]), keepdims=0) for op in ("ReduceMean", "ReduceL2"))
    g.assert_matches_cpu(
        *outputs,
        expect=lambda x: [np.float16(np.float64(x).mean(-1)), np.float16(np.linalg.norm(np.float64(x), axis=-1))],
        rtol=2e-3,
        atol=1e-5,
    )


def test_softmax_f16_masked():
    """float16 Softmax handles large scores and masks of -65504 and minus infinity."""

    def expect(scores, mask):
        x = np.float64(scores) + mask
        e = np.exp(x - x.max(-1, keepdims=True))
        return [np.float16(e / e.sum(-1, keepdims=True))]

    scores, mask = integers((4, 300), 200, 206, dtype=np.float16), np.zeros((4, 300), np.float16)
    mask[0, 7:], mask[1, :290], mask[2, 1:] = -65504, -np.inf, -np.inf
    g = Graph({"scores": scores, "mask": mask})
    g.assert_matches_cpu(g.op("Softmax", g.op("Add", "scores", "mask")), expect=expect, rtol=4e-3, atol=1e-4)


def test_log_sum_exp_large():
    """ReduceLogSumExp neither overflows on large inputs nor underflows on very negative ones."""
    g = Graph({"x": normal((3, 9)) + np.float32([[150], [-150], [0]])})
    y = g.op("ReduceLogSumExp", "x", np.int64([1]), keepdims=0)
    g.assert_matches_cpu(y, expect=lambda x: [np.float32(np.logaddexp.reduce(np.float64(x), 1))])


def test_tanh_gelu_large():
    """Tanh and both forms of Gelu saturate instead of giving NaN."""
    g = Graph({"x": np.float32([-1e6, -200, -90, -14, -1, 0, 0.5, 11, 21, 45, 90, 1e4, 1e6])})
    g.assert_matches_cpu(g.op("Tanh", "x"), g.op("Gelu", "x", approximate="tanh"), g.op("Gelu", "x"))


def test_pow_negative_base():
    """Pow of a negative base has the right sign for whole exponents and is NaN otherwise; 0 to the 0 is 1."""
    g = Graph({"x": np.float32([-3, -3, -2, -0.5, -4, 0, 0, -1500]), "n": np.float32([2, 3, -1, 0, 0.5, 0, 2, 1])})
    g.assert_matches_cpu(g.op("Pow", "x", "n"), g.op("Pow", "x", np.float32(2)), g.op("Pow", "x", np.int64(3)))


def test_div_then_round_exact():
    """A float Div with a whole quotient is exact, so lengths computed with Ceil or Floor are not off by one."""
    divisor = np.float32(np.arange(1, 130))[:, None]
    g = Graph({"x": divisor * np.float32(np.arange(1, 60)), "divisor": divisor})
    quotient = g.op("Div", "x", "divisor")
    g.assert_matches_cpu(*(g.op("Cast", g.op(op, quotient), to=TensorProto.INT64) for op in ("Ceil", "Floor")))


# Device limits


def test_matmul_rank_5_broadcast():
    """MatMul broadcasts three batch axes, some from each operand."""
    g = Graph({"a": normal((2, 1, 3, 4, 5)), "b": normal((1, 2, 3, 5, 3))})
    g.assert_matches_cpu(g.op("MatMul", "a", "b"))


def test_concat_300_inputs():
    """Concat takes more inputs than a shader can bind."""
    feed = {f"x{i}": normal((2, 1 + i % 3)) for i in range(300)}
    g = Graph(feed)
    g.assert_matches_cpu(g.op("Concat", *feed, axis=1), rtol=0, atol=0)


def test_add_17m_elements():
    """An elementwise result needs more than 65,535 workgroups of 256."""
    g = Graph({"column": normal((4201, 1)), "row": normal((1, 4099))})
    g.assert_matches_cpu(g.op("Add", "column", "row"))


def test_softmax_70k_rows():
    """A row-wise operator has more than 65,535 rows."""
    g = Graph({"x": normal((70001, 5))})
    g.assert_matches_cpu(g.op("Softmax", "x"))
