"""Small models on which GPU providers commonly go wrong: fusion, reuse, control flow and quantisation."""

import numpy as np
from onnx import TensorProto

from harness import CONTRIB, Graph, integers, normal

# Fusion, caching and buffer reuse


def test_conv_activation_shared():
    """An activation is not fused into a Conv whose result has another consumer or is a graph output."""
    g = Graph({"x": normal((1, 4, 6, 6))})
    shared, returned = (g.op("Conv", "x", normal((4, 4, 3, 3), scale=0.2), pads=[1] * 4) for _ in range(2))
    g.assert_matches_cpu(
        g.op("Add", g.op("Relu", shared), shared), returned, g.op("Clip", returned, np.float32(0), np.float32(1))
    )


def test_same_operator_other_attributes():
    """Nodes that differ only in an attribute do not share a cached program."""
    g = Graph({"x": normal((4, 4, 4))})
    g.assert_matches_cpu(
        *(g.op("LeakyRelu", "x", alpha=alpha) for alpha in (0.1, 0.3)),
        *(g.op("Softmax", "x", axis=axis) for axis in (0, 2)),
        *(g.op("Transpose", "x", perm=perm) for perm in ([1, 2, 0], [2, 0, 1])),
    )


def test_shape_changes_between_runs():
    """Results follow the input shape, also when only the shape and not the size changes, and when it returns."""
    shapes = [(1, 3, 4, 6), (1, 3, 6, 4), (2, 3, 3, 4), (1, 3, 33, 17), (1, 3, 1, 1), (1, 3, 4, 6)]
    g = Graph(*({"x": normal(shape)} for shape in shapes))
    y = g.op("Conv", "x", normal((4, 3, 3, 3), scale=0.3), pads=[1] * 4)
    flat = g.op("Concat", g.op("Shape", y, end=2), np.int64([-1]), axis=0)
    g.assert_matches_cpu(g.op("Reshape", g.op("Mul", y, g.op("GlobalAveragePool", y)), flat, allowzero=1))


def test_shape_inputs_change_between_runs():
    """Reshape and Slice follow the values of their shape-like inputs while all input shapes stay the same."""
    runs = [([4, 6], 0, 2), ([6, 4], 1, 3), ([6, 4], 2, 4), ([2, -1], 1, 9), ([4, 6], 0, 2)]
    g = Graph(
        *({"x": normal(24), "shape": np.int64(s), "start": np.int64([a]), "end": np.int64([b])} for s, a, b in runs)
    )
    part = g.op("Slice", g.op("Reshape", g.op("Neg", "x"), "shape"), "start", "end", np.int64([1]))
    g.assert_matches_cpu(g.op("Softmax", part))


def test_output_is_input_or_initializer():
    """An input, an initializer and copies of one value can all be graph outputs, run after run."""
    g = Graph(*({"x": normal((2, 3))} for _ in range(3)))
    weight = g.constant(normal((2, 3)))
    y = g.op("Add", "x", weight)
    g.assert_matches_cpu("x", weight, y, g.op("Identity", y), g.op("Identity", "x"))


def test_buffers_outlive_their_readers():
    """Working in place spoils neither a weight for the next run nor a value that is read later through a view."""
    g = Graph(*({"x": normal((6, 8)), "position": integers(48, 0, 50)} for _ in range(3)))
    early = g.op("Cast", g.op("Sub", "position", np.int64(1)), to=TensorProto.FLOAT)
    view = g.op("Reshape", early, np.int64([6, 8]))
    chain = g.op("Mul", normal((6, 8)), "x")
    for op in ("Tanh", "Neg", "Exp"):
        chain = g.op(op, chain)
    g.assert_matches_cpu(g.op("Sqrt", g.op("Abs", early)), g.op("Div", view, chain))


# Control flow and recurrence


def test_if_reads_outer_scope():
    """If switches branches between runs; they read outer values and a weight nothing else uses."""
    g = Graph(*({"x": normal((2, 4)), "flag": np.array(flag)} for flag in (True, False, True)))
    hidden, weight = g.op("Tanh", "x"), g.constant(normal((4, 3)))
    chosen = g.branch("flag", lambda yes: [yes.op("MatMul", hidden, weight)], lambda no: [no.op("Neg", hidden)])
    g.assert_matches_cpu(g.op("Relu", *chosen))


def test_lstm_sequence_lens():
    """A bidirectional LSTM stops each batch row at its own length and runs backwards from there."""
    g = Graph(*({"x": normal((5, 3, 4)), "lengths": np.int32(n)} for n in ([5, 2, 1], [3, 5, 4])))
    weights = (normal((2, *shape), scale=0.4) for shape in ((24, 4), (24, 6), (48,)))
    g.assert_matches_cpu(*g.multi("LSTM", 3, "x", *weights, "lengths", hidden_size=6, direction="bidirectional"))


# Quantization and language models


def test_quantize_dequantize():
    """Quantizing rounds ties to even and saturates; dequantizing goes below the zero point and takes int32."""
    g = Graph(
        {"x": np.float32([-99, -1.25, -0.75, 0.25, 0.75, 1.25, 99]), "w": integers((2, 3, 5), -128, 128, dtype=np.int8)}
    )
    scale, zero = np.float32(0.5), np.array(130, np.uint8)
    q = g.op("QuantizeLinear", "x", scale, zero)
    per_axis = g.op("DequantizeLinear", "w", np.float32([0.1, 0.2, 0.4]), np.array([-100, 0, 90], np.int8), axis=1)
    bias = g.op("DequantizeLinear", np.int32([-70000, 3, 123456]), np.float32(0.01), np.int32(0))
    g.assert_matches_cpu(q, g.op("DequantizeLinear", q, scale, zero), per_axis, bias)


def test_matmul_nbits_zero_points():
    """4-bit MatMulNBits with packed zero points, an odd block count and a partly filled last block."""
    k, n, block = 80, 7, 32
    blocks = -(-k // block)
    g = Graph(*({"a": normal((1, m, k))} for m in (1, 19)))
    packed, zeros = integers((n, blocks, block // 2), 0, 256, dtype=np.uint8), integers((n, 2), 0, 256, dtype=np.uint8)
    scales = normal((n, blocks), scale=0.05)
    y = g.op("MatMulNBits", "a", packed, scales, zeros, domain=CONTRIB, K=k, N=n, bits=4, block_size=block)
    g.assert_matches_cpu(y)


def test_group_query_attention_growing_cache():
    """GroupQueryAttention reads a prompt with an empty cache, then decodes as the cache grows."""

    def step(past, new):
        tokens = {"q": normal((1, new, 64)), "k": normal((1, new, 32)), "v": normal((1, new, 32))}
        cache = {"past_k": normal((1, 2, past, 16)), "past_v": normal((1, 2, past, 16))}
        return tokens | cache | {"last": np.int32([past + new - 1]), "total": np.int32(past + new)}

    g = Graph(step(0, 5), step(5, 1), step(6, 1))
    g.assert_matches_cpu(*g.multi("GroupQueryAttention", 3, *step(0, 1), domain=CONTRIB, num_heads=4, kv_num_heads=2))
