"""Shaders index with 32 bits, which limits even a tensor that fusion never stores."""

import numpy as np
import pytest

from harness import PROVIDER_ERRORS, Graph, Session, assert_model_matches_cpu, normal

SIDE = 1 << 17


def assert_refused_once_large(make_feed, build, dynamic):
    small, large = make_feed(4), make_feed(SIDE)
    graph = Graph(small, large) if dynamic else Graph(large)
    session = Session(graph.model(build(graph)))
    if dynamic:
        [before] = session.run(None, small)
    with pytest.raises(PROVIDER_ERRORS, match=r"node 'culprit'.*limit is 2147483647"):
        session.run(None, large)
    if dynamic:
        np.testing.assert_array_equal(session.run(None, small)[0], before)


@pytest.mark.parametrize("dynamic", [False, True])
def test_reduction_over_too_many_terms(dynamic):
    assert_refused_once_large(
        lambda n: {"a": normal((n, 1)), "b": normal((1, n))},
        lambda g: g.op("ReduceMax", g.op("Mul", "a", "b"), name="culprit"),
        dynamic,
    )


def test_an_empty_batch_has_no_terms_to_count():
    feeds = [{"a": normal((batch, n, 1)), "b": normal((1, n))} for batch, n in ((0, SIDE), (2, 4), (1, SIDE))]
    graph = Graph(*feeds)
    model = graph.model(graph.op("ReduceSum", graph.op("Mul", "a", "b"), [1, 2]))
    session = assert_model_matches_cpu(model, *feeds[:2])
    with pytest.raises(PROVIDER_ERRORS, match="limit is 2147483647"):
        session.run(None, feeds[2])


@pytest.mark.parametrize("dynamic", [False, True])
def test_gather_along_too_long_an_axis(dynamic):
    def build(g):
        square = g.op("Expand", "a", g.op("Shape", "a", end=1))
        return g.op("Gather", g.op("Reshape", square, [-1], name="culprit"), "last")

    assert_refused_once_large(lambda n: {"a": normal((n, 1)), "last": np.array([n * n - 1])}, build, dynamic)


@pytest.mark.parametrize("dynamic", [False, True])
def test_reshape_that_regroups_too_many_elements(dynamic):
    def build(g):
        turned = g.op("Concat", g.op("Shape", "b"), g.op("Shape", "a", end=1), axis=0)
        return g.op("GatherND", g.op("Reshape", g.op("Add", "a", "b"), turned, name="culprit"), "last")

    def feed(n):
        return {"a": normal((3 * n, 1)), "b": normal(2 * n), "last": np.array([[-1, -1]])}

    assert_refused_once_large(feed, build, dynamic)


def test_view_of_more_elements_with_short_axes_works():
    a = normal((SIDE, 1))
    g = Graph({"a": a, "places": np.array([[SIDE - 1, SIDE - 1], [3, 0]])})
    picked = g.op("GatherND", g.op("Expand", "a", [SIDE, SIDE]), "places")
    g.assert_matches_cpu(picked, expect=lambda **_: [a[[-1, 3], 0]])
