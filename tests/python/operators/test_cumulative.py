"""CumSum and CumProd."""

import numpy as np
import pytest

from harness import FUSED, PROVIDER_ERRORS, Const, Graph, assert_matches_cpu, integers, normal, uniform


def test_every_direction_and_axis():
    graph = Graph({"x": normal((3, 7, 40))})
    cases = [(0, 0, 0), (1, 1, 0), (-1, 0, 1), (2, 1, 1)]
    graph.assert_matches_cpu(*(graph.op("CumSum", "x", axis, exclusive=e, reverse=r) for axis, e, r in cases))


@pytest.mark.parametrize("debug", ["", "minimum_limits"])
def test_lines_of_any_length_and_number_share_a_program(debug):
    shapes = [(2, 5), (0, 3), (3, 0), (1, 1), (9, 333), (2, 1025), (1, 70_001), (3000, 35)]
    graph = Graph(*({"x": integers(shape, -(2**40), 2**40)} for shape in shapes))
    outputs = graph.op("CumSum", "x", 1, exclusive=1, reverse=1), graph.op("CumSum", "x", 0)
    assert graph.assert_matches_cpu(*outputs, options={"debug": debug}).counts()["compiles"] == 1


def test_one_long_line_is_split_among_workgroups():
    session = assert_matches_cpu("CumSum", integers(100_000, -9, 10, np.float32), Const(0), rtol=0, atol=0)
    assert [d["kernel"].endswith("summaries") for d in session.dispatches()] == [True, False]


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.uint32])
def test_types(dtype):
    x = integers((2, 300), 0, 2**32 if dtype == np.uint32 else 50, dtype)
    wide = np.float32 if dtype == np.float16 else dtype
    assert_matches_cpu("CumSum", x, Const(np.int32(1)), expect=[np.cumsum(x, 1, wide).astype(dtype)])


def test_product():
    x = uniform((2, 1, 1, 1, 1, 1, 200, 2), 0.9, 1.1)
    graph = Graph({"x": x}, opset=26)
    outputs = graph.op("CumProd", "x", -2), graph.op("CumProd", "x", 0, exclusive=1, reverse=1)
    graph.assert_matches_cpu(*outputs, expect=lambda x: [np.cumprod(x, -2), np.stack([x[1], np.ones_like(x[1])])])


def test_position_ids_are_one_dispatch():
    graph = Graph({"ids": integers((2, 50), 0, 4)})
    mask = graph.op("Cast", graph.op("Greater", "ids", 1), to=7)
    positions = graph.op("Sub", graph.op("CumSum", mask, 1), 1)
    assert len(graph.assert_matches_cpu(positions, options=FUSED).dispatches()) == 1


def test_scans_of_one_weight_are_folded_apart():
    graph = Graph({"x": normal((4, 4))})
    weight = graph.constant(normal((4, 4)))
    cases = [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)]
    sums = [graph.op("CumSum", weight, axis, exclusive=e, reverse=r) for axis, e, r in cases]
    graph.assert_matches_cpu(*(graph.op("Add", "x", y) for y in sums), optimize=False)


def test_axis_as_an_input():
    graph = Graph(*({"x": normal((3, 4)), "axis": axis} for axis in (0, -1)))
    session = graph.assert_matches_cpu(graph.op("CumSum", "x", "axis"))
    with pytest.raises(PROVIDER_ERRORS, match="axis 2 is out of range"):
        session.run(None, {"x": normal((3, 4)), "axis": np.array(2)})
