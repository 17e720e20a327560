"""Operators that move, cut, pad, gather and generate elements."""

import numpy as np
import pytest
from onnx import TensorProto

from harness import PROVIDER_ERRORS, Graph, assert_matches_cpu, integers, normal


def test_tile():
    graph = Graph({"x": normal((2, 1, 3)), "n": [2, 3, 1]}, {"x": normal((1, 1, 5)), "n": [1, 2, 4]})
    graph.assert_matches_cpu(graph.op("Tile", "x", "n"))


def test_tile_with_a_repeat_of_zero():
    graph = Graph(*({"x": normal((2, 3)), "n": n} for n in ([2, 0], [1, 2], [0, 1])))
    empty = graph.op("Tile", "x", [0, 2])
    graph.assert_matches_cpu(empty, graph.op("Tile", "x", "n"), graph.op("Tile", empty, [2, 2]))


def test_blocks_move_between_depth_and_space():
    graph = Graph({"x": normal((2, 18, 3, 6))}, {"x": normal((1, 18, 6, 3))}, {"x": normal((0, 18, 3, 3))})
    spread = [graph.op("DepthToSpace", "x", blocksize=3, mode=mode) for mode in ("DCR", "CRD")]
    graph.assert_matches_cpu(*spread, graph.op("SpaceToDepth", "x", blocksize=3))


def test_trilu():
    graph = Graph(*({"x": integers((2, 4, 5), 1), "k": k} for k in (0, -2, 1, 2**40, -(2**40))))
    session = graph.assert_matches_cpu(graph.op("Trilu", "x", "k"), graph.op("Trilu", "x", "k", upper=0))
    assert session.counts()["plans"] == 1


def test_one_hot():
    graph = Graph(*({"x": [[0, -1, 7], [-9, 2, 2**32]], "depth": n} for n in (3, 8)))
    graph.assert_matches_cpu(*(graph.op("OneHot", "x", "depth", [0.5, 2.0], axis=axis) for axis in (-1, 0, 1)))
    assert_matches_cpu("OneHot", [0.0, 2.0, -1.0], [3.0], [1.0, 4.0])


def test_one_hot_of_opset_9_does_not_count_from_the_end():
    assert_matches_cpu("OneHot", [-1, 1], 2, [0, 1], opset=9, expect=[np.array([[0, 0], [0, 1]])])


def test_eye_like():
    graph = Graph({"x": normal((3, 5))}, {"x": normal((4, 2))})
    graph.assert_matches_cpu(graph.op("EyeLike", "x", k=1), graph.op("EyeLike", "x", k=-2, dtype=TensorProto.INT64))


def test_reverse_sequence():
    graph = Graph({"x": normal((4, 4, 3)), "n": [4, 1, 0, 3]})
    graph.assert_matches_cpu(*(graph.op("ReverseSequence", "x", "n", batch_axis=a, time_axis=1 - a) for a in (0, 1)))


def test_center_crop_pad():
    graph = Graph(*({"x": normal((5, 2, 8)), "shape": shape} for shape in ([3, 10], [11, 2], [8, 5])))
    graph.assert_matches_cpu(graph.op("CenterCropPad", "x", "shape", axes=[-1, 0]))


def test_crop():
    graph = Graph({"x": normal((2, 3, 7, 9))}, opset=9)
    scaled = graph.op("Crop", "x", border=[1, 2, 0, 0], scale=[3, 5])
    graph.assert_matches_cpu(graph.op("Crop", "x", border=[1, 2, 3, 1]), scaled)


@pytest.mark.parametrize("fusion", ["all", "none"])
def test_layout_of_4_bit_integers(fusion):
    graph = Graph({"x": integers((3, 5, 3), -8, 8, np.int8)})
    moved = graph.op("Transpose", graph.op("Cast", "x", to=TensorProto.INT4), perm=[2, 0, 1])
    y = graph.op("Identity", graph.op("Pad", graph.op("Reshape", moved, [5, 9]), [0, 1, 0, 1], mode="edge"))
    graph.assert_matches_cpu(
        *(graph.op("Cast", y, to=TensorProto.INT8), graph.op("Shape", y), graph.op("Size", y)),
        expect=lambda x: [np.pad(x.transpose(2, 0, 1).reshape(5, 9), [(0, 0), (1, 1)], "edge"), [5, 11], 55],
        optimize=False,
        options={"fusion": fusion},
    )


def test_rank_8():
    graph = Graph({"x": integers((2, 1, 3, 2, 1, 2, 3, 2), dtype=np.uint8)})
    tiled = graph.op("Tile", graph.op("Transpose", "x"), [1, 2] * 4)
    graph.assert_matches_cpu(graph.op("Flatten", graph.op("Pad", tiled, [1, 0] * 8), axis=-3))


def test_reshapes():
    graph = Graph(*({"x": normal(shape)} for shape in [(2, 1, 6), (3, 1, 2), (0, 1, 4)]))
    squeezed = graph.op("Unsqueeze", graph.op("Squeeze", "x", [1]), [-1, 0])
    graph.assert_matches_cpu(graph.op("Reshape", "x", [-1, 2]), graph.op("Reshape", "x", [0, 0, 0, 1]), squeezed)


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad(mode):
    graph = Graph(*({"x": normal((4, 5)), "pads": pads} for pads in ([1, 2, 3, 0], [-1, 2, 1, -2], [0, 0, 0, 0])))
    some = graph.op("Pad", "x", [2, 1], None, [-1], mode=mode)
    graph.assert_matches_cpu(graph.op("Pad", "x", "pads", 1.5, mode=mode), some)


def test_pad_repeats_as_often_as_needed():
    graph = Graph({"x": normal(3)})
    outputs = (graph.op("Pad", "x", [7, 8], mode=mode) for mode in ("reflect", "wrap"))
    graph.assert_matches_cpu(*outputs, expect=lambda x: [np.pad(x, (7, 8), mode) for mode in ("reflect", "wrap")])


def test_pad_of_an_empty_tensor():
    graph = Graph({"x": normal((0, 3))})
    graph.assert_matches_cpu(graph.op("Pad", "x", [1, 1, 1, 0], 2.0), graph.op("Pad", "x", [0, 1, 0, 1], mode="edge"))


def test_slice():
    bounds = [(1, 2**63 - 1, 2), (-1, -(2**63), -1), (99, 0, -3), (5, 2, 1), (0, 7, 2**40), (-3, -1, 1)]
    feeds = ({"x": normal((n, 2)), "a": [a], "b": [b], "step": [step]} for n in (7, 0) for a, b, step in bounds)
    graph = Graph(*feeds)
    graph.assert_matches_cpu(graph.op("Slice", "x", "a", "b", [0], "step"))


def test_attributes_of_early_opsets():
    graph = Graph({"x": normal((4, 6))}, opset=7)
    parts = graph.multi("Split", 2, "x", axis=1, split=[1, 5])
    padded = graph.op("Pad", "x", pads=[0, 1, 2, -1], value=3.0)
    graph.assert_matches_cpu(*parts, padded, graph.op("Slice", "x", starts=[-3], ends=[99], axes=[1]))


def test_split_with_a_shorter_last_part():
    assert_matches_cpu("Split", normal((2, 7)), outputs=3, num_outputs=3, axis=-1, dynamic=True)


def test_a_backward_slice_to_the_greatest_end_is_empty():
    assert_matches_cpu("Slice", normal(3), [2], [2**63 - 1], [0], [-1], expect=[normal(0)])


def test_concat_skips_an_empty_part_of_other_extents():
    """A Loop that takes no turn gives such a part."""
    shapes = [((2, 3), (1, 3)), ((0, 3), (4, 3)), ((0, 0), (2, 3)), ((2, 3), (0, 0)), ((0, 0), (0, 3))]
    graph = Graph(*({"a": normal(a), "b": normal(b)} for a, b in shapes))
    session = graph.assert_matches_cpu(graph.op("Concat", "a", "b", axis=0))
    with pytest.raises(PROVIDER_ERRORS, match="differ in more than axis 0"):
        session.run(None, {"a": normal((1, 2)), "b": normal((1, 3))})


def test_range():
    graph = Graph(*({"a": a, "b": b, "step": c} for a, b, c in [(2**40, 2**40 + 7, 2), (5, -4, -3), (3, 1, 1)]))
    graph.assert_matches_cpu(graph.op("Range", "a", "b", "step"))
    assert_matches_cpu("Range", 0.5, 2.0, 0.4)


def test_gathers():
    graph = Graph(*({"x": normal((3, 4, 5)), "i": integers((3, n, 2), -4, 4)} for n in (2, 0, 4)))
    elements = graph.op("GatherElements", "x", "i", axis=-1)
    graph.assert_matches_cpu(
        graph.op("Gather", "x", "i", axis=1), elements, graph.op("GatherND", "x", "i", batch_dims=1)
    )


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Tile", [normal(2), [-1]], {}, "must not be negative"),
        ("SpaceToDepth", [normal((1, 1, 3, 4))], {"blocksize": 2}, "multiples of 'blocksize'"),
        ("DepthToSpace", [normal((1, 3, 2, 2))], {"blocksize": 2}, "multiple of the square"),
        ("ReverseSequence", [normal((3, 2)), [1, 4]], {}, "sequence length is out of range"),
        ("OneHot", [[1], 0, [0, 1]], {}, "'depth' must be positive"),
        ("Slice", [normal(4), [0, 1], [2, 3], [0, -1]], {}, "named twice"),
        ("Pad", [normal(0), [1, 1]], {"mode": "edge"}, "no elements to repeat"),
        ("Range", [0.0, np.nan, 1.0], {}, "not a number"),
        ("Gather", [normal(4), [2**32]], {}, "index is out of range"),
        ("Gather", [normal(0), [0]], {}, "index is out of range"),
    ],
)
def test_bad_input_is_an_error(op, inputs, attributes, message):
    with pytest.raises(PROVIDER_ERRORS, match=message):
        assert_matches_cpu(op, *inputs, dynamic=True, expect=[], **attributes)
