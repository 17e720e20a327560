"""Quantising, and the operators on quantised tensors."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from harness import CONTRIB, FUSED, PROVIDER_ERRORS, Const, Graph, assert_matches_cpu, integers, normal, uniform

INT4, UINT4 = (helper.tensor_dtype_to_np_dtype(t) for t in (TensorProto.INT4, TensorProto.UINT4))
BYTES = [np.uint8, np.int8]


def levels(shape, dtype):
    return integers(shape, np.iinfo(dtype).min, np.iinfo(dtype).max + 1, dtype)


def weights(shape, dtype=np.int8):
    """Of 7 bits, since on some processors the CPU provider's sums of full bytes saturate."""
    return levels(shape, dtype) // dtype(2)


def scaling(scale, dtype, zero=3):
    return np.float32(scale), dtype(zero + (120 if dtype == np.uint8 else 0))


@pytest.mark.parametrize("dtype", [*BYTES, np.uint16, np.int16])
def test_quantize_and_dequantize(dtype):
    x = np.float32([-np.inf, -1e9, -1.25, -0.75, 0.25, 0.75, 1.25, 1e9, np.inf, *normal(21, scale=40)])
    graph = Graph({"x": x.reshape(2, 3, 5)}, {"x": normal((0, 3, 5))})
    outputs = []
    for scale, zero, attributes in [
        (*scaling(0.5, dtype), {}),
        (uniform(3, 0.1, 1), levels(3, dtype), {"axis": -2}),
        (uniform(5, 0.1, 1), levels(5, dtype), {"axis": 2, "domain": CONTRIB}),
    ]:
        q = graph.op("QuantizeLinear", "x", scale, zero, **attributes)
        outputs += [q, graph.op("DequantizeLinear", q, scale, zero, **attributes)]
    graph.assert_matches_cpu(*outputs, optimize=False)


@pytest.mark.parametrize(
    ("dtype", "axis", "blocks"), [(INT4, 1, (3, 3, 5)), (UINT4, 2, (3, 7, 2)), (np.int8, 0, (1, 7, 5))]
)
def test_blocks(dtype, axis, blocks):
    graph = Graph({"x": normal((3, 7, 5), scale=4), "scale": uniform(blocks, 0.3, 1)})
    zero, settings = integers(blocks, 0, 8, dtype), {"axis": axis, "block_size": 3}
    q = graph.op("QuantizeLinear", "x", "scale", zero, **settings)
    sources = q, integers((3, 7, 5), 0, 8, dtype)
    outputs = [graph.op("DequantizeLinear", x, "scale", zero, **settings) for x in sources]
    graph.assert_matches_cpu(*outputs, graph.op("DequantizeLinear", q, "scale", **settings), optimize=False)


def test_output_types_and_precision():
    x, scale = normal(300, scale=300), np.float32(0.37)
    halves = np.rint(x.astype(np.float16) / np.float16(scale)).astype(np.int16)
    settings = {"opset": 23, "output_dtype": TensorProto.INT16}
    assert_matches_cpu("QuantizeLinear", x, scale, precision=TensorProto.FLOAT16, expect=[halves], **settings)
    assert_matches_cpu("QuantizeLinear", normal(9, np.float16, scale=30), np.float16(0.25))
    assert_matches_cpu(
        "QuantizeLinear", np.int32([-9, 5, 7, 999]), np.int32(2), opset=23, expect=[np.uint8([0, 2, 4, 255])]
    )
    q = levels(9, np.int8)
    settings = {"opset": 23, "output_dtype": TensorProto.FLOAT16}
    assert_matches_cpu("DequantizeLinear", q, scale, expect=[(q * scale).astype(np.float16)], **settings)
    assert_matches_cpu("DequantizeLinear", np.int32([[-70000, 3], [2**31 - 1, 0]]), uniform(2), axis=0)


def test_dynamic_quantize_linear():
    inputs = (
        normal((3, 50)),
        uniform((2, 7), 1, 5),
        uniform((2, 7), -5, -1),
        np.zeros((2, 2), np.float32),
        normal((0, 3)),
    )
    graph = Graph(*({"x": x} for x in (*inputs, normal((90, 701)))))
    graph.assert_matches_cpu(*graph.multi("DynamicQuantizeLinear", 3, "x"))


def test_matmul_integer_is_exact_beyond_float32():
    a, b = integers((5, 3001), 200, 256, np.uint8), integers((3001, 9), -128, -100, np.int8)
    assert_matches_cpu("MatMulInteger", a, Const(b), expect=[a.astype(np.int32) @ b])


@pytest.mark.parametrize(
    ("a", "a_zero", "b", "b_zero"),
    [
        ((6, 9), (6,), (9, 7), (7,)),
        ((2, 6, 9), (2, 6, 1), (2, 9, 7), (2, 1, 7)),
        ((9,), (), (9, 7), (1,)),
        ((3, 0), (), (0, 5), ()),
    ],
)
def test_matmul_integer_zero_points(a, a_zero, b, b_zero):
    a, a_zero, b, b_zero = levels(a, np.int8), levels(a_zero, np.int8), levels(b, np.uint8), levels(b_zero, np.uint8)
    expected = (a.astype(np.int32) - (a_zero[:, None] if a_zero.ndim == 1 else a_zero)) @ (b.astype(np.int32) - b_zero)
    assert_matches_cpu("MatMulInteger", a, b, a_zero, b_zero, expect=[expected])


@pytest.mark.parametrize("dtype", BYTES)
def test_quantized_products(dtype):
    graph = Graph(*({"a": levels((rows, 24), dtype)} for rows in (7, 0)))
    a, y = ("a", *scaling(0.02, dtype)), scaling(0.11, dtype)
    w, columns = weights((24, 10)), (uniform(10, 0.01, 0.02), integers(10, -5, 5, np.int8))
    c = integers(10, -999, 999, np.int32)
    graph.assert_matches_cpu(
        graph.op("QLinearMatMul", *a, w, *columns, *y),
        graph.op("QGemm", *a, w.T.copy(), *columns, c, *y, transB=1, alpha=0.7, domain=CONTRIB),
        graph.op("MatMulIntegerToFloat", "a", w, a[1], columns[0], a[2], columns[1], normal(10), domain=CONTRIB),
    )


def test_qlinear_matmul_of_rows_and_vectors():
    a, scales, b = levels((2, 4, 8), np.int8), np.exp2(integers((2, 4, 1), -8, -5, np.float16)), weights(8)
    expected = np.clip(np.rint(a.astype(np.int32) @ b * scales[..., 0].astype(np.float32) / 2), -128, 127)
    one, zero = np.float16(1), np.int8(0)
    inputs = a, scales, np.zeros((2, 4, 1), np.int8), b, one, zero, one * 2, zero
    assert_matches_cpu("QLinearMatMul", *inputs, expect=[expected.astype(np.int8)])


def test_products_with_float_results():
    a, b = levels((12, 5), np.uint8), weights((12, 6), np.uint8)
    assert_matches_cpu("QGemm", a, *scaling(0.1, np.uint8), b, *scaling(0.2, np.uint8), transA=1, domain=CONTRIB)
    x = normal((2, 5, 12))
    assert_matches_cpu("DynamicQuantizeMatMul", x, Const(b), uniform(6), levels(6, np.uint8), normal(6), domain=CONTRIB)
    assert_matches_cpu("DynamicQuantizeMatMul", x, weights((12, 6)), 0.1, domain=CONTRIB)


def test_conv_integer_pads_with_the_zero_point():
    x, w = levels((2, 4, 6, 5), np.uint8), weights((6, 2, 3, 2), np.uint8)
    assert_matches_cpu("ConvInteger", x, w, np.uint8(77), np.uint8(9), group=2, pads=[1, 2, 0, 1], dilations=[1, 2])


@pytest.mark.parametrize(
    ("dtype", "shape", "kernel", "attributes"),
    [
        (np.uint8, (1, 8, 7, 6), (10, 8, 3, 3), {"auto_pad": "SAME_UPPER", "strides": [2, 1]}),
        (np.int8, (2, 6, 11), (6, 1, 3), {"group": 6, "pads": [1, 1]}),
    ],
)
def test_qlinear_conv(dtype, shape, kernel, attributes):
    w = map(Const, (weights(kernel), uniform(kernel[0], 0.01, 0.02), np.zeros(kernel[0], np.int8)))
    bias = Const(integers(kernel[0], -999, 999, np.int32))
    x = levels(shape, dtype)
    assert_matches_cpu("QLinearConv", x, *scaling(0.02, dtype), *w, *scaling(0.1, dtype), bias, **attributes)


@pytest.mark.parametrize("dtype", BYTES)
def test_quantized_elementwise(dtype):
    graph = Graph({"a": levels((4, 3, 9), dtype), "b": levels((3, 1), dtype), "mask": integers((4, 1, 9), 0, 2, bool)})
    # Powers of two leave no rounding error to decide a tie.
    a, b, y = ("a", *scaling(1 / 16, dtype)), ("b", *scaling(1 / 32, dtype, -4)), scaling(1 / 8, dtype, 1)
    unit = scaling(1 / 256, dtype, -120)
    graph.assert_matches_cpu(
        graph.op("QLinearAdd", *a, *b, *y, domain=CONTRIB),
        graph.op("QLinearAdd", *b, *a, y[0], domain=CONTRIB),
        graph.op("QLinearMul", *a, *b, *y, domain=CONTRIB),
        graph.op("QLinearLeakyRelu", *a, *y, alpha=0.3, domain=CONTRIB),
        graph.op("QLinearSigmoid", *a, *unit, domain=CONTRIB),
        graph.op("QLinearWhere", "mask", *a, *b, *y, domain=CONTRIB),
        graph.op("QLinearConcat", *y, *a, "a", *y, axis=-2, domain=CONTRIB),
    )


@pytest.mark.parametrize(("dtype", "opset", "scale"), [(np.uint8, 13, 0.003), (np.int8, 11, 1 / 256)])
def test_qlinear_softmax(dtype, opset, scale):
    graph = Graph({"x": levels((2, 9, 4), dtype)})
    output = np.float32(scale), dtype(np.iinfo(dtype).min)
    y = graph.op("QLinearSoftmax", "x", *scaling(0.02, dtype), *output, axis=1, opset=opset, domain=CONTRIB)
    graph.assert_matches_cpu(y)


@pytest.mark.parametrize(("dtype", "channels_last"), [(np.uint8, 0), (np.int8, 1)])
def test_quantized_pooling(dtype, channels_last):
    graph = Graph({"x": levels((2, 6, 6, 6), dtype)})
    inputs = "x", *scaling(1 / 8, dtype), *scaling(1 / 16, dtype, 1)
    common = {"channels_last": channels_last, "domain": CONTRIB}
    window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 1], **common}
    graph.assert_matches_cpu(
        graph.op("QLinearGlobalAveragePool", *inputs, **common),
        graph.op("QLinearAveragePool", *inputs, **window),
        graph.op("QLinearAveragePool", *inputs, kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1, **common),
        graph.op("QLinearAveragePool", *inputs, count_include_pad=1, **window),
        graph.op(
            "QLinearAveragePool",
            *inputs,
            kernel_shape=[3, 3],
            strides=[2, 2],
            ceil_mode=1,
            count_include_pad=1,
            **common,
        ),
    )


@pytest.mark.parametrize("form", ["integer", "dequantized"])
def test_weights_stay_narrow(form):
    w, zero = weights((256, 128)), integers(128, -5, 5, np.int8)
    graph = Graph({"x": levels((4, 256), np.uint8) if form == "integer" else normal((4, 256))})
    if form == "integer":
        y = graph.op("MatMulInteger", "x", w, None, zero)
    else:
        y = graph.op("MatMul", "x", graph.op("DequantizeLinear", w, uniform(128, 0, 0.002), zero))
    assert graph.assert_matches_cpu(y, options=FUSED).report()["memory"]["weights"] < 1.1 * w.size


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("QuantizeLinear", (np.ones((2, 3), np.float32), [1.0, 2.0]), {}, "the scale"),
        ("DequantizeLinear", (np.ones((2, 9), np.int8), np.ones((2, 2), np.float32)), {"block_size": 4}, "the scale"),
        ("MatMulInteger", (np.ones((2, 3), np.int8), np.ones((3, 4), np.int8), np.ones(3, np.int8)), {}, "zero point"),
    ],
)
def test_bad_shapes(op, inputs, attributes, message):
    with pytest.raises(PROVIDER_ERRORS, match=message):
        assert_matches_cpu(op, *inputs, expect=[], **attributes)
