"""Convolutions, which also test the product kernels' windowed loads."""

import numpy as np
import pytest

from harness import (
    CONTRIB,
    PORTABLE,
    PROVIDER_ERRORS,
    Const,
    Graph,
    Session,
    assert_matches_cpu,
    integers,
    normal,
    uniform,
)


def filters(*shape, dtype=np.float32):
    return normal(shape, dtype, scale=np.prod(shape[1:]) ** -0.5)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    ("x", "w", "attributes"),
    [
        ((2, 3, 13, 11), (10, 3, 5, 3), {"strides": [2, 1], "pads": [2, 0, 1, 1]}),
        ((1, 16, 9, 7), (40, 16, 3, 3), {"dilations": [2, 1], "pads": [1] * 4}),
        ((2, 16, 19), (18, 8, 4), {"group": 2, "strides": [3], "auto_pad": "SAME_LOWER"}),
        ((1, 8, 7, 6), (8, 1, 3, 3), {"group": 8, "strides": [2, 2], "auto_pad": "SAME_UPPER"}),
        ((1, 3, 4, 5, 6), (6, 1, 2, 3, 2), {"group": 3, "auto_pad": "VALID"}),
    ],
    ids=["stem", "dilated", "grouped_1d", "depthwise", "multiplier_3d"],
)
def test_conv(x, w, attributes, dtype):
    assert_matches_cpu(
        "Conv", normal(x, dtype), Const(filters(*w, dtype=dtype)), Const(normal(w[0], dtype)), **attributes
    )


def test_conv_with_fed_weights_and_symbolic_shapes():
    x, w, bias = normal((2, 6, 7, 5), np.float16), filters(10, 3, 3, 2, dtype=np.float16), normal(10, np.float16)
    assert_matches_cpu("Conv", x, w, bias, group=2, pads=[1, 0, 1, 1], dynamic=True, options=PORTABLE)


def test_conv_in_float64():
    x, w = normal((1, 3, 9), np.float64), normal((5, 3, 2), np.float64)
    expect = np.einsum("nclk,ock->nol", np.lib.stride_tricks.sliding_window_view(x, 2, axis=2), w)
    assert_matches_cpu("Conv", x, Const(w), expect=[expect])


@pytest.mark.parametrize(("options", "tolerance"), [({}, None), ({"precision": "fp16"}, 1e-2)])
def test_new_image_sizes_compile_nothing(options, tolerance):
    """With precision=fp16, the operands are rounded to float16."""
    graph = Graph(*({"x": normal(shape)} for shape in [(2, 8, 9, 6), (3, 8, 4, 11), (0, 8, 5, 5)]))
    down = graph.op("Relu", graph.op("Conv", "x", filters(16, 8, 3, 3), strides=[2, 2], auto_pad="SAME_UPPER"))
    up = graph.op("ConvTranspose", down, filters(16, 8, 4, 4), normal(8), strides=[2, 2], pads=[1] * 4)
    model = graph.model(up)
    graph.feeds.pop()
    session = graph.assert_matches_cpu(up, options=options, rtol=tolerance, atol=tolerance)
    assert session.counts()["compiles"] == 1
    assert Session(model).run(None, {"x": normal((0, 8, 5, 5))})[0].shape == (0, 8, 6, 6)


def test_conv_of_no_channels_is_its_bias():
    bias = normal(3)
    assert_matches_cpu("Conv", normal((1, 0, 4)), normal((3, 0, 2)), bias, expect=[np.tile(bias[:, None], (1, 1, 3))])


def test_nhwc_conv():
    x, w, bias = normal((1, 5, 6, 4)), filters(6, 3, 2, 2), normal(6)
    windows = np.lib.stride_tricks.sliding_window_view(x.reshape(1, 5, 6, 2, 2), (3, 2), axis=(1, 2))[:, ::2]
    expect = np.einsum("nhwgcij,goijc->nhwgo", windows, w.reshape(2, 3, 3, 2, 2)).reshape(1, 2, 5, 6) + bias
    assert_matches_cpu("NhwcConv", x, Const(w), bias, domain=CONTRIB, group=2, strides=[2, 1], expect=[expect])


def test_fused_conv():
    graph = Graph({"x": normal((1, 2, 5, 5)), "z": normal((1, 3, 4, 4))})
    w, bias = filters(3, 2, 2, 2), normal(3)
    outputs = [graph.op("FusedConv", "x", w, None, "z", domain=CONTRIB, activation="Relu")]
    outputs += [graph.op("FusedConv", "x", w, domain=CONTRIB, activation=name) for name in ("Tanh", "Sigmoid")]
    for name, parameters in {"LeakyRelu": [0.3], "Clip": [-0.5, 1.0], "HardSigmoid": [0.4, 0.3]}.items():
        outputs.append(
            graph.op("FusedConv", "x", w, bias, domain=CONTRIB, activation=name, activation_params=parameters)
        )
    dispatches = graph.assert_matches_cpu(*outputs).dispatches()
    assert sum("FusedConv" in dispatch["ops"] for dispatch in dispatches) == len(outputs)


@pytest.mark.parametrize(
    ("x", "w", "attributes"),
    [
        ((2, 8, 5, 4), (8, 6, 3, 3), {"strides": [2, 2], "pads": [1, 0, 0, 1], "output_padding": [1, 0]}),
        ((1, 4, 3, 4), (4, 8, 2, 2), {"strides": [2, 2]}),
        ((1, 4, 5, 4), (4, 3, 4, 3), {"strides": [5, 4], "dilations": [3, 6], "pads": [2, 1, 0, 3], "group": 2}),
        ((1, 2, 3, 3, 2), (2, 1, 3, 2, 1), {"strides": [1, 3, 2], "dilations": [2, 1, 1], "group": 2}),
        ((1, 2, 4, 3), (2, 2, 3, 4), {"strides": [2, 3], "auto_pad": "SAME_UPPER"}),
        ((1, 2, 4, 3), (2, 2, 3, 4), {"strides": [2, 3], "auto_pad": "SAME_LOWER"}),
        ((1, 2, 3, 3), (2, 2, 3, 3), {"strides": [3, 2], "output_shape": [10, 6]}),
    ],
    ids=["padded", "disjoint", "dilated", "depthwise_3d", "same_upper", "same_lower", "output_shape"],
)
def test_conv_transpose(x, w, attributes):
    bias = normal(w[1] * attributes.get("group", 1))
    assert_matches_cpu("ConvTranspose", normal(x), Const(filters(*w)), Const(bias), **attributes)


def test_conv_transpose_skips_the_zeros_of_its_stride_and_fuses_its_activation():
    graph = Graph({"x": normal((1, 16, 6, 5), np.float16)})
    y = graph.op("ConvTranspose", "x", filters(16, 8, 4, 4, dtype=np.float16), strides=[2, 2], pads=[1] * 4)
    dispatches = graph.assert_matches_cpu(graph.op("Relu", y)).dispatches()
    (product,) = (dispatch for dispatch in dispatches if dispatch["kernel"].startswith("gemm"))
    assert product["flops"] == 2 * (6 * 5) * (16 * 8 * 4 * 4)
    assert "Relu" in product["ops"]


def test_conv_transpose_with_dynamic_pads():
    graph = Graph(*({"x": normal((1, 2, 3, 4)), "pads": pads} for pads in ([1, 0, 2, 1], [0, 3, 0, 0])))
    inputs = "x", filters(2, 3, 3, 3), "pads", normal(3)
    y = graph.op("ConvTransposeWithDynamicPads", *inputs, domain=CONTRIB, strides=[2, 3], output_padding=[1, 1])
    assert graph.assert_matches_cpu(y).counts()["compiles"] == 1


def test_deform_conv():
    x, w, offsets, mask = (
        normal((2, 4, 6, 5)),
        filters(6, 2, 2, 3),
        normal((2, 24, 3, 3), scale=2),
        uniform((2, 12, 3, 3)),
    )
    window = {"strides": [2, 1], "dilations": [2, 1], "pads": [1, 0, 1, 0]}
    assert_matches_cpu("DeformConv", x, Const(w), offsets, normal(6), mask, group=2, offset_group=2, **window)


def test_deform_conv_in_one_dimension():
    x, w = normal((1, 1, 6)), np.float32([[[2]]])
    expect = x + np.pad(x[..., 1:], [(0, 0), (0, 0), (0, 1)])
    assert_matches_cpu("DeformConv", x, w, np.full((1, 1, 6), 0.5, np.float32), expect=[expect])


def test_col2im():
    graph = Graph({"x": normal((2, 12, 9)), "image": [6, 5]}, {"x": normal((2, 12, 8)), "image": [8, 4]})
    y = graph.op("Col2Im", "x", "image", [2, 3], strides=[2, 1], dilations=[2, 1], pads=[1, 0, 0, 0])
    assert graph.assert_matches_cpu(y).counts()["compiles"] == 1


@pytest.mark.parametrize("dtype", [np.int8, np.uint64, bool])
def test_col2im_of_other_types(dtype):
    x, expect = np.array([[[1, 0, 3], [4, 0, 6]]], dtype), np.array([[[1, 4, 3, 6]]], dtype)
    assert_matches_cpu("Col2Im", x, Const([4]), Const([2]), expect=[expect])


@pytest.mark.parametrize(
    ("op", "shapes", "attributes", "message"),
    [
        ("Conv", [(1, 3, 5), (2, 2, 3)], {}, "does not suit"),
        ("Conv", [(1, 2, 2), (2, 2, 5)], {}, "does not fit"),
        ("Conv", [(1, 2, 5), (2, 2, 3), (3,)], {}, "the bias"),
        ("ConvTranspose", [(1, 3, 5), (2, 2, 3)], {}, "does not suit"),
        ("ConvTranspose", [(1, 2, 1), (2, 2, 1)], {"pads": [2, 2]}, "exceed the output"),
        ("DeformConv", [(1, 1, 3, 3), (1, 1, 2, 2), (1, 8, 3, 3)], {}, "the offset"),
    ],
)
def test_bad_shapes_are_errors(op, shapes, attributes, message):
    with pytest.raises(PROVIDER_ERRORS, match=message):
        assert_matches_cpu(op, *map(normal, shapes), dynamic=True, expect=[], **attributes)


@pytest.mark.parametrize(("kernel", "dilation"), [(3, 1), (1, 1), (2, 2)])
def test_transposed_convolution_spreads_an_infinity_only_where_it_has_taps(kernel, dilation):
    x = normal((1, 8, 5, 6))
    x[0, 3, 2, 2] = np.inf
    weights = Const(normal((8, 12, kernel, kernel)))
    assert_matches_cpu("ConvTranspose", x, weights, strides=[2, 2], dilations=[dilation] * 2)


@pytest.mark.parametrize("kind", ["float32", "float16", "rounded", "bytes"])
def test_large_window_over_three_channels_reads_a_copy_with_four(kind):
    dtype = np.float16 if kind == "float16" else np.float32
    graph = Graph(*({"x": normal((batch, 3, 97, 90), dtype)} for batch in (2, 3)))
    geometry = {"strides": [2, 2], "pads": [3, 2, 3, 2]}
    if kind == "bytes":
        codes = graph.op("QuantizeLinear", "x", 0.03, np.uint8(120))
        weights = integers((32, 3, 7, 5), 0, 256, np.uint8)
        y = graph.op("ConvInteger", codes, weights, np.uint8(120), np.uint8(101), **geometry)
    else:
        graph.feeds[1]["x"][0, 2, 40, 40] = np.inf
        y = graph.op("Conv", "x", normal((32, 3, 7, 5), dtype, scale=0.1), normal(32, dtype), **geometry)
    rounding = {"options": {"precision": "fp16"}, "rtol": 4e-3, "atol": 4e-3} if kind == "rounded" else {}
    session = graph.assert_matches_cpu(y, **rounding)
    (product,) = (each for each in session.dispatches() if each["kernel"].startswith("gemm") and each["flops"])
    assert product["flops"] >= 2 * 3 * 49 * 45 * 32 * 7 * 5 * 4
