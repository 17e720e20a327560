"""NonZero, Compress and NonMaxSuppression, and graphs whose shapes depend on their data."""

import numpy as np
import pytest

from harness import HOST_PROVIDER, PROVIDER_ERRORS, Const, Graph, assert_matches_cpu, integers, normal, uniform


def sparse(shape, density, dtype=np.float32):
    return (uniform(shape) < density).astype(dtype)


def test_non_zero_counts_change_without_a_compile():
    cases = [((2, 3, 4), 0.5), ((2, 3, 4), 0), ((1, 1, 1), 1), ((2, 0, 4), 1), ((3, 70, 99), 0.1), ((2, 3, 4), 1)]
    graph = Graph(*({"x": sparse(*case)} for case in cases))
    session = graph.assert_matches_cpu(graph.op("NonZero", "x"))
    assert session.counts()["compiles"] == 2
    assert len(session.report()["subgraphs"]) == 1


@pytest.mark.parametrize(
    "x",
    [np.array([0, -0.0, np.nan, 6e-8], np.float16), np.array([[2**40, 0]]), np.ones((1, 2) * 4, bool), normal((2, 0))],
    ids=["specials", "int64", "rank 8", "empty"],
)
def test_non_zero(x):
    assert_matches_cpu("NonZero", x, expect=[np.array(np.nonzero(x))])


def test_non_zero_of_a_scalar_has_no_rows_as_the_specification_says():
    assert_matches_cpu("NonZero", np.float32(3), expect=[np.zeros((0, 1), np.int64)])


def test_compress():
    conditions = [[1, 0, 1], [0, 0, 0, 0], [], [0, 1, 1, 1, 0, 1, 1]]
    graph = Graph(*({"x": integers((2, 5, 3), dtype=np.uint8), "keep": np.array(c, bool)} for c in conditions))
    outputs = graph.op("Compress", "x", "keep", axis=-2), graph.op("Compress", "x", "keep")
    assert graph.assert_matches_cpu(*outputs).counts()["compiles"] == 3


def test_compress_by_a_constant():
    assert_matches_cpu("Compress", normal((3, 2)), Const([False, True, True]), axis=0, opset=9)


def test_several_counts_in_a_row():
    """Early values, inputs and weights all stay alive across the waits."""
    graph = Graph(*({"x": normal((n,), scale=3, mean=mean)} for n, mean in [(30, 0), (30, -99), (50, 2), (7, 99)]))
    doubled = graph.op("Add", "x", "x")
    places = graph.op("Reshape", graph.op("NonZero", graph.op("Greater", "x", 0.0)), [-1])
    values = graph.op("Unique", graph.op("Floor", graph.op("Gather", doubled, places)))
    large = graph.op("Compress", values, graph.op("Greater", values, 3.0))
    steps = graph.op("Range", 0, graph.op("Size", large), 1)
    graph.assert_matches_cpu(doubled, places, large, steps, graph.op("Concat", large, "x", normal((2,)), axis=0))


def test_range_to_a_computed_limit():
    graph = Graph(*({"x": integers((100,), low, high)} for low, high in [(0, 3), (0, 1), (1, 9), (2, 4)]))
    session = graph.assert_matches_cpu(graph.op("Range", 0, graph.op("ReduceSum", "x", keepdims=0), 2))
    assert session.counts()["compiles"] == 2


def test_a_bad_index_before_a_wait_fails_the_run():
    graph = Graph({"x": normal((4,)), "at": [1, 2]})
    session = graph.assert_matches_cpu(graph.op("NonZero", graph.op("Gather", "x", "at")))
    with pytest.raises(PROVIDER_ERRORS, match="out of range"):
        session.run(None, {"x": normal((4,)), "at": np.array([1, 4])})
    assert session.run(None, graph.feeds[0])[0].tolist() == [[0, 1]]


def detections(batch, classes, count, most, iou, least=0.2):
    """Whole coordinates keep the areas exact. Corners come in any order, and scores tie."""
    corners = integers((batch, count, 2), 0, 60, np.float32)
    boxes = np.concatenate([corners, corners + integers((batch, count, 2), -20, 21, np.float32)], -1)
    scores = integers((batch, classes, count), 0, 100, np.float32) / 100
    return {"boxes": boxes, "scores": scores, "most": [most], "iou": [iou], "least": [least]}


@pytest.mark.parametrize(("centred", "debug"), [(0, ""), (1, "minimum_limits")])
def test_non_max_suppression(centred, debug):
    cases = [(2, 3, 40, 5, 0.5), (1, 2, 900, 2**63 - 1, 0.25), (1, 1, 2500, 300, 0.125), (1, 2, 9, 0, 0.5)]
    cases += [
        (1, 2, 9, -1, 0.5),
        (1, 1, 0, 5, 0.5),
        (2, 1, 300, 999, 1.0),
        (1, 1, 30, 9, 0.5, 2.0),
        (1, 1, 99, 99, 0.0),
    ]
    graph = Graph(*(detections(*case) for case in cases))
    y = graph.op("NonMaxSuppression", *graph.feeds[0], center_point_box=centred)
    assert graph.assert_matches_cpu(y, options={"debug": debug}).counts()["compiles"] == 2


@pytest.mark.parametrize("rest", [(), (Const([7]),)])
def test_non_max_suppression_without_optional_inputs(rest):
    feed = detections(1, 2, 30, 0, 0)
    assert_matches_cpu("NonMaxSuppression", feed["boxes"], feed["scores"] - 0.9, *rest)


def test_non_max_suppression_refuses_bad_input():
    graph = Graph(detections(1, 1, 5, 3, 0.5), detections(1, 1, 6, 3, 0.5))
    session = graph.assert_matches_cpu(graph.op("NonMaxSuppression", *graph.feeds[0]))
    with pytest.raises(PROVIDER_ERRORS, match="iou_threshold must be from 0 to 1"):
        session.run(None, {**graph.feeds[0], "iou": np.float32([1.5])})
    with pytest.raises(PROVIDER_ERRORS, match="'boxes' has the shape"):
        session.run(None, {**graph.feeds[0], "boxes": graph.feeds[1]["boxes"]})


@pytest.mark.parametrize("settings", [{"options": {"fusion": "none"}}, {"provider": HOST_PROVIDER}])
def test_a_weight_serves_before_and_after_a_wait(settings):
    graph = Graph(*({"x": normal((6, 8)), "keep": sparse((6,), density, bool)} for density in (0.7, 0, 1)))
    weight = graph.constant(normal((8, 8)))
    rows = graph.op("Compress", graph.op("MatMul", "x", weight), "keep", axis=0)
    graph.assert_matches_cpu(graph.op("MatMul", rows, weight), **settings)
