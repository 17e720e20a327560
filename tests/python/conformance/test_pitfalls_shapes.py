"""Small models on which GPU providers commonly go wrong: empty tensors, types, indices and windows."""

import numpy as np
import pytest
from onnx import TensorProto

from harness import Graph, integers, normal

INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1

# Empty tensors


def test_cast_empty():
    """Cast of a zero-size tensor keeps its shape and changes its type."""
    g = Graph({"x": normal((2, 0, 3))})
    g.assert_matches_cpu(*(g.op("Cast", "x", to=t) for t in (TensorProto.INT64, TensorProto.FLOAT16, TensorProto.BOOL)))


def test_xor_empty():
    """Xor of zero-size tensors gives a zero-size tensor."""
    g = Graph({"a": integers((0, 3), 0, 2, dtype=bool), "b": integers((0, 3), 0, 2, dtype=bool)})
    g.assert_matches_cpu(g.op("Xor", "a", "b"))


def test_reduce_sum_empty():
    """ReduceSum is 0 over an empty axis, even after a non-empty run, and empty over another axis."""
    g = Graph(*({"x": normal((2, n, 3))} for n in (0, 4, 0)))
    sums = (
        g.op("ReduceSum", "x", np.int64([1])),
        g.op("ReduceSum", "x", np.int64([2])),
        g.op("ReduceSum", "x", keepdims=0),
    )
    g.assert_matches_cpu(*sums, expect=lambda x: [x.sum(1, keepdims=True), x.sum(2, keepdims=True), x.sum()])


def test_reduce_max_empty():
    """ReduceMax is minus infinity over an empty axis and empty over another axis."""
    g = Graph({"x": normal((2, 0, 3))})
    maxima = (g.op("ReduceMax", "x", np.int64([axis]), keepdims=0) for axis in (1, 2))
    g.assert_matches_cpu(*maxima, expect=lambda x: [x.max(axis, initial=-np.inf) for axis in (1, 2)])


def test_reduce_mean_empty():
    """ReduceMean of an empty tensor has the right shape; the mean of nothing is undefined, so not compared."""
    g = Graph({"x": normal((2, 0, 3))})
    shape_only = g.op("Shape", g.op("ReduceMean", "x", np.int64([1])))
    kept = g.op("ReduceMean", "x", np.int64([2]))
    g.assert_matches_cpu(kept, shape_only, expect=lambda x: [x.mean(2, keepdims=True), np.int64([2, 1, 3])])


def test_broadcast_one_against_zero():
    """Broadcasting 1 against 0 gives 0, on either side."""
    g = Graph({"one": normal((3, 1)), "zero": normal((1, 0))})
    g.assert_matches_cpu(
        g.op("Add", "one", "zero"), g.op("Mul", "zero", "one"), g.op("Expand", "one", np.int64([3, 0]))
    )


def test_tile_zero_repeat():
    """Tile with a repeat of 0 gives an empty tensor, whether the repeats are constant or fed."""
    g = Graph(*({"x": normal((2, 3)), "repeats": np.int64(n)} for n in ([2, 0], [1, 2], [0, 1])))
    g.assert_matches_cpu(g.op("Tile", "x", np.int64([0, 2])), g.op("Tile", "x", "repeats"))


def test_concat_empty_cache():
    """Concat onto a cache that starts empty and grows."""
    g = Graph(*({"past": normal((1, 2, n, 4)), "new": normal((1, 2, 1, 4))} for n in (0, 1, 5, 0)))
    g.assert_matches_cpu(g.op("Concat", "past", "new", axis=-2))


def test_split_uneven_parts():
    """Split into uneven parts, one empty, that are used inside the graph and returned."""
    g = Graph({"x": normal((2, 8, 3))})
    a, empty, b, c = g.multi("Split", 4, g.op("Neg", "x"), np.int64([3, 0, 3, 2]), axis=1)
    g.assert_matches_cpu(g.op("Mul", a, g.op("Sigmoid", b)), empty, b, c)


# Types


@pytest.mark.parametrize(
    "dtype", ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16", "float32"]
)
def test_abs_sign(dtype):
    """Abs and Sign are exact over the type's range, at a length that is no multiple of 4."""
    if dtype.startswith("float"):
        top = float(np.finfo(dtype).max)
        x = np.array([-np.inf, -top, -0.25, 0, 1.5, top, np.inf], dtype)
    else:
        info = np.iinfo(dtype)
        half = 1 << info.bits // 2
        low = [info.min + 1, -half, -1] if info.min else [info.max // 2 + 1, 2, 3]
        x = np.array([*low, 0, 1, half, info.max], dtype)
    g = Graph({"x": x})
    outputs = g.op("Abs", "x"), g.op("Sign", "x")
    assert g.assert_matches_cpu(*outputs, expect=lambda x: [np.abs(x), np.sign(x)], rtol=0, atol=0).dispatches()


def test_int64_beyond_32_bits():
    """int64 arithmetic, comparison and selection use all 64 bits."""
    a, b = np.int64([2**32 + 5, -(2**40), 2**32 - 1, 2**53 + 1, 7]), np.int64([5, 3, 1, -2, 7])
    g = Graph({"a": a, "b": b})
    same = g.op("Equal", "a", "b")
    arithmetic = (g.op(op, "a", "b") for op in ("Add", "Sub", "Mul"))
    outputs = *arithmetic, same, g.op("Where", same, "b", "a"), g.op("Gather", "a", np.int64([3, 0]))
    g.assert_matches_cpu(*outputs, expect=lambda a, b: [a + b, a - b, a * b, a == b, np.where(a == b, b, a), a[[3, 0]]])


def test_cast_bool_and_uint8():
    """Cast to bool tests for non-zero, Cast to uint8 truncates, and uint8 widens without a sign."""
    g = Graph(
        {
            "x": np.float32([0, -0.0, 0.25, -0.5, 256, np.inf, np.nan]),
            "n": np.int64([0, 256, 2**32, -1, 1]),
            "pixels": np.float32([0, 0.9, 1.5, 127.5, 128, 254.99, 255]),
            "raw": np.array([0, 127, 128, 200, 255], np.uint8),
        }
    )
    flags = g.op("Cast", "x", to=TensorProto.BOOL)
    g.assert_matches_cpu(
        flags,
        g.op("Cast", flags, to=TensorProto.UINT8),
        g.op("Cast", "n", to=TensorProto.BOOL),
        g.op("Cast", "pixels", to=TensorProto.UINT8),
        g.op("Cast", "raw", to=TensorProto.INT32),
    )


# Indexing


def test_gather_negative_indices():
    """Gather and GatherElements count negative axes and indices from the end."""
    g = Graph({"x": normal((3, 4, 5)), "rows": np.int64([[-1, 0], [-4, 2]]), "each": integers((3, 4, 2), -5, 5)})
    last = g.op("Gather", "x", np.int32(-1), axis=-1)
    g.assert_matches_cpu(g.op("Gather", "x", "rows", axis=-2), g.op("GatherElements", "x", "each", axis=-1), last)


def test_slice_extreme_bounds():
    """Slice clamps 64-bit bounds, walks backwards, may be empty and accepts int32 bounds."""
    bounds = [(1, INT64_MAX, 2), (-1, INT64_MIN, -1), (INT64_MAX, 0, -3), (INT64_MIN, 2**32, 1), (5, 2, 1)]
    g = Graph({"x": normal((3, 7), dtype=np.float16)})
    outputs = [
        g.op("Slice", "x", np.int64([a]), np.int64([b]), np.int64([-1]), np.int64([step])) for a, b, step in bounds
    ]
    outputs.append(g.op("Slice", "x", np.int32([1]), np.int32([2**31 - 1])))
    g.assert_matches_cpu(*outputs, expect=lambda x: [*(x[:, slice(*b)] for b in bounds), x[1:]], rtol=0, atol=0)


def test_scatter_nd_add_duplicates():
    """ScatterND with reduction=add counts every update to a repeated index."""

    def expect(x, at, updates):
        y = x.copy()
        np.add.at(y, at[:, 0], updates)
        return [y]

    x, updates = integers((4, 3), -9, 9, dtype=np.float32), integers((600, 3), 1, 9, dtype=np.float32)
    g = Graph({"x": x, "at": integers((600, 1), -3, 3), "updates": updates})
    g.assert_matches_cpu(g.op("ScatterND", "x", "at", "updates", reduction="add"), expect=expect, rtol=0, atol=0)


# Resampling, convolution, pooling and normalization


def test_resize_nearest_whole_factor():
    """Nearest Resize by a whole factor picks the right sample at each boundary despite inexact division."""
    factors = (3, 7, 41, 300)
    g = Graph({"x": normal((1, 1, 90))})
    floor = {"mode": "nearest", "nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}
    outputs = (g.op("Resize", "x", None, np.float32([1, 1, n]), **floor) for n in factors)
    g.assert_matches_cpu(*outputs, expect=lambda x: [x.repeat(n, -1) for n in factors], rtol=0, atol=0)


def test_resize_interpolating_modes():
    """Linear and cubic Resize follow each coordinate mode, growing one axis and shrinking the other."""
    g = Graph({"x": normal((1, 2, 5, 7))})
    outputs = (
        g.op("Resize", "x", None, None, np.int64([1, 2, 8, 3]), mode=mode, coordinate_transformation_mode=coordinates)
        for mode in ("linear", "cubic")
        for coordinates in ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    )
    g.assert_matches_cpu(*outputs)


def test_conv_transpose_1d_output_padding():
    """Depthwise 1-D ConvTranspose honours pads and output_padding at any length."""
    g = Graph(*({"x": normal((1, 6, n))} for n in (9, 1, 14)))
    w, bias = normal((6, 1, 3)), normal(6)
    g.assert_matches_cpu(g.op("ConvTranspose", "x", w, bias, group=6, strides=[2], pads=[1, 1], output_padding=[1]))


def test_conv_same_padding_strided():
    """Strided Conv with auto_pad puts the odd padding element on the right side."""
    g = Graph({"x": normal((1, 3, 8, 7))}, {"x": normal((1, 3, 5, 10))})
    w = normal((5, 3, 3, 3), scale=0.3)
    g.assert_matches_cpu(*(g.op("Conv", "x", w, strides=[2, 2], auto_pad=pad) for pad in ("SAME_UPPER", "SAME_LOWER")))


def test_average_pool_ceil_mode():
    """With ceil_mode, AveragePool never counts cells past the padding, nor adds a window that starts in it."""
    g = Graph({"x": normal((1, 2, 6, 5), mean=3)}, opset=22)
    window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 1, 1, 1], "ceil_mode": 1}
    g.assert_matches_cpu(*(g.op("AveragePool", "x", count_include_pad=count, **window) for count in (0, 1)))


def check_batch_norm(*shape):
    g = Graph({"x": normal(shape)})
    scale, bias, mean, spread = normal((4, shape[1]))
    g.assert_matches_cpu(g.op("BatchNormalization", "x", scale, bias, mean, np.abs(spread) + 0.5))


def test_batch_norm_2x2x2():
    """BatchNormalization takes axis 1 as the channels when all three axes have the same size."""
    check_batch_norm(2, 2, 2)


def test_batch_norm_8d():
    """BatchNormalization accepts an 8-D input."""
    check_batch_norm(2, 3, 2, 1, 2, 3, 1, 2)
