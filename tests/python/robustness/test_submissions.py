"""A dispatch that would take too long for one submission runs in slices."""

import pytest

from harness import Graph, Session, normal

# Each has more workgroups than a large GPU has compute units.
CASES = {
    "map": ("Exp", [(2001, 257)]),
    "rows": ("Softmax", [(9001, 33)]),
    "product": ("MatMul", [(301, 67, 9), (301, 9, 35)]),
}


@pytest.mark.parametrize(("op_type", "shapes"), CASES.values(), ids=CASES)
def test_one_dispatch_takes_several_submissions_and_gives_the_same_bits(op_type, shapes):
    feed = {f"x{i}": normal(shape) for i, shape in enumerate(shapes)}
    graph = Graph(feed)
    y = graph.op(op_type, *feed)

    def run(session):
        before = session.counts()["submissions"]
        (result,) = session.run(None, feed)
        assert len(session.dispatches()) == 1
        return result.tobytes(), session.counts()["submissions"] - before

    whole, one = run(Session(graph.model(y)))
    sliced, many = run(graph.assert_matches_cpu(y, options={"debug": "short_submissions,canaries"}))
    assert sliced == whole
    assert many > one


def test_slices_of_dependent_dispatches_with_parameters():
    graph = Graph(*({"x": normal((rows, 40))} for rows in (9001, 12345)))
    y = graph.op("Softmax", graph.op("MatMul", graph.op("Softmax", "x"), normal((40, 24))))
    session = graph.assert_matches_cpu(y, options={"debug": "short_submissions,canaries"})
    assert len(session.dispatches()) == 3
    assert all(dispatch["time_us"] > 0 for dispatch in session.dispatches())


def test_work_that_proves_quick_gets_fewer_submissions():
    graph = Graph({"x": normal((2001, 257))})
    session = Session(graph.model(graph.op("Exp", "x")), {"debug": "short_first_submissions"})
    counts = [session.counts()["submissions"]]
    for _ in range(2):
        session.run(None, graph.feeds[0])
        counts.append(session.counts()["submissions"])
    assert counts[2] - counts[1] < counts[1] - counts[0]
