"""Pooling over windows and over regions of interest."""

import numpy as np
import pytest

from harness import PROVIDER_ERRORS, Graph, assert_matches_cpu, integers, normal

WINDOWS = {
    "dilated_1d": ((2, 3, 11), {"kernel_shape": [3], "dilations": [2], "pads": [1, 2]}),
    "ceil": ((1, 4, 6, 5), {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1] * 4, "ceil_mode": 1}),
    "same_3d": ((1, 2, 4, 5, 3), {"kernel_shape": [2, 3, 2], "strides": [1, 2, 2], "auto_pad": "SAME_LOWER"}),
}
REGIONS = np.float32([[0, 0, 17, 13], [2.6, 3.1, 9.2, 5.5], [-9, -7, 30, 4], [5, 5, 5, 5], [40, 40, 50, 50]])


@pytest.mark.parametrize(("shape", "window"), WINDOWS.values(), ids=WINDOWS)
def test_window_pools(shape, window):
    graph = Graph({"x": normal(shape)}, opset=22)
    averages = (graph.op("AveragePool", "x", count_include_pad=count, **window) for count in (0, 1))
    graph.assert_matches_cpu(graph.op("MaxPool", "x", **window), graph.op("LpPool", "x", p=3, **window), *averages)


@pytest.mark.parametrize(("window", "order", "dtype"), [("ceil", 0, np.int8), ("same_3d", 1, np.float16)])
def test_max_pool_gives_the_first_of_equal_maxima(window, order, dtype):
    shape, attributes = WINDOWS[window]
    assert_matches_cpu("MaxPool", integers(shape, -3, 1, dtype), outputs=2, storage_order=order, opset=22, **attributes)


def test_pools_of_changing_sizes_compile_once():
    graph = Graph(*({"x": normal(shape, np.float16)} for shape in [(2, 4, 7, 6), (1, 4, 4, 9)]))
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "auto_pad": "SAME_UPPER"}
    outputs = [graph.op(op, "x", **window) for op in ("MaxPool", "AveragePool")]
    outputs += [graph.op(op, "x") for op in ("GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool")]
    assert graph.assert_matches_cpu(*outputs).counts()["compiles"] == 1


def test_pool_of_an_empty_batch():
    assert_matches_cpu("MaxPool", normal((0, 2, 4)), kernel_shape=[2], expect=[normal((0, 2, 3))])


def test_max_roi_pool():
    regions = np.column_stack([np.float32([0, 1, 1, 0, 1]), REGIONS])
    graph = Graph(*({"x": normal((2, 3, 7, 9)), "regions": regions[:count]} for count in (5, 2)))
    graph.assert_matches_cpu(graph.op("MaxRoiPool", "x", "regions", pooled_shape=[2, 3], spatial_scale=0.5))


@pytest.mark.parametrize(
    ("opset", "attributes"),
    [
        (10, {"sampling_ratio": 2}),
        (16, {"sampling_ratio": 0}),
        (16, {"sampling_ratio": 0, "mode": "max", "coordinate_transformation_mode": "output_half_pixel"}),
    ],
)
def test_roi_align(opset, attributes):
    regions = np.vstack([REGIONS, np.float32([[-301, -200, 250, 333]])])
    x, images = normal((2, 3, 7, 9)), integers(6, 0, 2)
    size = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    assert_matches_cpu("RoiAlign", x, regions, images, opset=opset, **size, **attributes)


def test_roi_align_without_regions():
    assert_matches_cpu("RoiAlign", normal((1, 2, 4, 4)), normal((0, 4)), integers(0), dynamic=True)


@pytest.mark.parametrize("image", [-1, 2**32])
def test_roi_align_checks_batch_indices(image):
    with pytest.raises(PROVIDER_ERRORS, match="batch index is out of range"):
        assert_matches_cpu("RoiAlign", normal((1, 1, 4, 4)), REGIONS[:1], [image], sampling_ratio=1, expect=[])
