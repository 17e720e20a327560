"""Resize, Upsample, GridSample and AffineGrid."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

from harness import CONTRIB, PROVIDER_ERRORS, Const, Graph, assert_matches_cpu, integers, normal, uniform

COORDINATES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
TIES = list(itertools.product([2, 14, 26, 28, 52, 62], [1, 7, 21, 23, 34, 41, 47, 50, 55, 62]))


def resize(graph, *inputs, coordinates="half_pixel", **attributes):
    return graph.op("Resize", "x", *inputs, coordinate_transformation_mode=coordinates, **attributes)


def test_nearest_at_whole_and_fractional_factors():
    graph = Graph({"x": normal((1, 1, 3, 10))}, opset=19)
    modes = [
        *itertools.product(["half_pixel", "asymmetric"], ROUNDINGS),
        *zip(COORDINATES[1:4], ROUNDINGS, strict=False),
    ]
    graph.assert_matches_cpu(*(resize(graph, None, [1, 1, 4, 0.75], coordinates=c, nearest_mode=r) for c, r in modes))


def test_nearest_at_a_whole_factor_is_a_view():
    graph = Graph(*({"x": normal((1, 2, n, n + 1))} for n in (3, 5)))
    session = graph.assert_matches_cpu(graph.op("ReduceMax", resize(graph, None, [1.0, 1, 41, 3]), [1]))
    assert (len(session.dispatches()), session.counts()["compiles"]) == (1, 1)


def test_linear():
    graph = Graph({"x": normal((1, 2, 5, 7))}, opset=19)
    outputs = [resize(graph, None, [1, 1, 1.7, 0.6], mode="linear", coordinates=mode) for mode in COORDINATES]
    graph.assert_matches_cpu(
        *outputs, resize(graph, None, None, [1, 2, 1, 9], mode="linear", coordinates=COORDINATES[2])
    )


@pytest.mark.parametrize(
    "attributes",
    [
        {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1},
        {"mode": "cubic", "antialias": 1},
        {"mode": "linear", "antialias": 1, "exclude_outside": 1},
        {"mode": "linear", "keep_aspect_ratio_policy": "not_larger"},
        {"mode": "nearest", "keep_aspect_ratio_policy": "not_smaller"},
    ],
    ids=lambda attributes: "_".join(attributes) + "_" + attributes["mode"],
)
def test_new_sizes_compile_nothing(attributes):
    runs = [((1, 2, 5, 13), [3, 8]), ((1, 2, 17, 4), [7, 6]), ((1, 2, 6, 6), [12, 3])]
    graph = Graph(*({"x": normal(shape), "sizes": sizes} for shape, sizes in runs), opset=19)
    y = resize(graph, None, None, "sizes", axes=[3, 2], **attributes)
    assert graph.assert_matches_cpu(y).counts()["compiles"] == 1


def test_fed_scales_compile_nothing():
    graph = Graph(*({"x": normal((1, 2, 4, 5), np.float16), "scales": [1, 1, s, 2.0]} for s in (1.5, 0.5, 3)))
    assert graph.assert_matches_cpu(resize(graph, None, "scales", mode="linear")).counts()["compiles"] == 1


def test_crop_and_resize():
    graph = Graph({"x": normal((1, 1, 5, 6)), "roi": [0, 0, 0.3, -0.25, 1, 1, 1.3, 0.8]})
    crop = {"coordinates": "tf_crop_and_resize", "extrapolation_value": 7.0}
    graph.assert_matches_cpu(*(resize(graph, "roi", None, [1, 1, 4, 7], mode=m, **crop) for m in ("linear", "nearest")))


def test_every_axis_of_float64():
    graph = Graph({"x": normal((2, 3, 2, 3), np.float64)}, opset=19)
    y = resize(graph, None, None, [3, 2, 5, 4], mode="linear")
    graph.assert_matches_cpu(y, expect=lambda **feed: ReferenceEvaluator(graph.model(y)).run(None, feed))


@pytest.mark.parametrize(("mode", "dtype"), [("nearest", np.int32), ("linear", np.uint8)])
def test_integers(mode, dtype):
    assert_matches_cpu("Resize", integers((1, 1, 3, 4), 0, 256, dtype), None, Const([1.0, 1, 2, 2]), mode=mode)


def test_cubic_saturates_integers():
    x, expect = np.uint8([0, 0, 255, 255]), np.uint8([0, 0, 0, 58, 197, 255, 255, 255])
    assert_matches_cpu("Resize", x, None, Const([2.0]), mode="cubic", expect=[expect])


def test_a_scale_that_leaves_the_shape_still_resamples():
    expect = np.interp((np.arange(3) + 0.5) / 1.25 - 0.5, np.arange(3), [1, 2, 3]).astype(np.float32)
    assert_matches_cpu("Resize", [1.0, 2, 3], None, Const([1.25]), mode="linear", expect=[expect])


def test_empty_resize():
    assert_matches_cpu("Resize", normal((0, 1, 2, 2)), None, Const([1.0, 1, 2, 2]), mode="linear", dynamic=True)


def test_early_opsets():
    x, empty = normal((1, 1, 4, 5)), Const(np.float32([]))
    assert_matches_cpu("Upsample", x, scales=[1.0, 1.0, 2.0, 1.5], mode="linear", opset=7)
    assert_matches_cpu("Upsample", x, [1.0, 1, 3, 1.5], opset=9)
    assert_matches_cpu("Resize", x, Const([1, 1, 0.6, 1.5]), opset=10)
    coordinates = {"coordinate_transformation_mode": "tf_half_pixel_for_nn"}
    assert_matches_cpu("Resize", x, empty, empty, Const([1, 1, 8, 3]), opset=11, **coordinates)


@pytest.mark.parametrize(
    ("shape", "inputs", "message"),
    [
        ((2, 2), [[1.0, -1]], "greater than 0"),
        ((2, 2), [[1.0, 1e30]], "too large"),
        ((2, 2), [[2.0]], "1 scales for 2 axes"),
        ((2, 2), [None, [2, -2]], "out of range"),
        ((2, 0), [None, [2, 2]], "empty axis"),
    ],
)
def test_bad_targets_are_errors(shape, inputs, message):
    with pytest.raises(PROVIDER_ERRORS, match=message):
        assert_matches_cpu("Resize", normal(shape), None, *inputs, expect=[])


@pytest.mark.parametrize(("mode", "space"), [("nearest", 2), ("linear", 2), ("cubic", 2), ("linear", 3)])
def test_grid_sample(mode, space):
    graph = Graph({"x": normal((2, 2, 4, 5, 3)[: space + 2]), "grid": uniform((2, *[3] * space, space), -2.5, 2.5)})
    paddings = [("zeros", 0), ("border", 1), ("reflection", space % 2), *[("reflection", 1)] * (mode == "nearest")]
    graph.assert_matches_cpu(
        *(graph.op("GridSample", "x", "grid", mode=mode, padding_mode=p, align_corners=a) for p, a in paddings)
    )


def test_grid_sample_far_outside():
    x, grid = np.float32([[[[1, 2], [3, 4]]]]), np.float32([[[[1e30, -np.inf], [-1e12, 1e12]]]])
    assert_matches_cpu("GridSample", x, grid, opset=16, padding_mode="border", expect=[np.float32([[[[2, 3]]]])])
    assert_matches_cpu("GridSample", x, grid, dynamic=True, expect=[np.float32([[[[0, 0]]]])])


def test_grid_sample_of_integers():
    x, grid = np.int16([[[[-10, 21]]]]), np.float32([[[[0, 0], [-1, 0]]]])
    assert_matches_cpu("GridSample", x, grid, align_corners=1, expect=[np.int16([[[[5, -10]]]])])


@pytest.mark.parametrize(("size", "aligned"), [([2, 1, 3, 4], 0), ([2, 1, 3, 2, 5], 1)])
def test_affine_grid(size, aligned):
    assert_matches_cpu("AffineGrid", normal((2, len(size) - 2, len(size) - 1)), size, align_corners=aligned)


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_nearest_takes_the_cpus_pixel_for_each_pair_of_sizes(coordinates, rounding, pytestconfig):
    """Many of them put a coordinate exactly between two pixels, or on one."""
    pairs = itertools.product(range(1, 65), repeat=2) if pytestconfig.getoption("--large") else TIES
    graph = Graph(*({"x": np.arange(m, dtype=np.float32), "sizes": [n]} for m, n in pairs), opset=19)
    y = resize(graph, None, None, "sizes", coordinates=coordinates, nearest_mode=rounding)
    graph.assert_matches_cpu(y, options={"report_path": ""})


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_nearest_at_ties_of_a_constant_scale(rounding):
    graph = Graph({"x": np.arange(28, dtype=np.float32)}, opset=19)
    graph.assert_matches_cpu(*(resize(graph, None, None, [n], nearest_mode=rounding) for n in (34, 49, 50, 62)))


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("sizes", [[33, 29], [70, 17], [48, 90]])
def test_antialiased_bytes_are_clipped_between_the_passes(mode, sizes):
    def widened(x):
        graph = Graph({"x": x}, opset=19)
        y = resize(graph, None, None, [1, 2, *sizes], mode=mode, antialias=1)
        return graph, graph.op("Cast", y, to=TensorProto.FLOAT)

    x = integers((1, 2, 48, 40), 0, 2) * 255
    graph, y = widened(np.uint8(x))
    [unsigned] = graph.assert_matches_cpu(y, atol=1).run(None, graph.feeds[0])
    # The CPU provider clips signed bytes as if they were unsigned.
    graph, y = widened(np.int8(x - 128))
    graph.assert_matches_cpu(y, expect=lambda x: [unsigned - 128], atol=1)


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_contrib_grid_sample(mode, padding):
    operands = normal((2, 2, 5, 6)), normal((2, 3, 4, 2), scale=0.6)
    assert_matches_cpu("GridSample", *operands, mode=mode, padding_mode=padding, domain=CONTRIB, opset=13)
