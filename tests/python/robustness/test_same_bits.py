"""The same input gives the same bits, whichever shapes a session saw first."""

import numpy as np
import pytest

from harness import Graph, Session, normal


def softmax(graph, x):
    return graph.op("Softmax", x)


def norm(graph, x):
    return graph.op("Sub", x, graph.op("ReduceMean", x, [-1]))


def broadcast(graph, x):
    """A costly map that is computed again for each use if it has few."""
    gate = graph.op("Tanh", graph.op("Exp", graph.op("Slice", x, [0], [1], [1])))
    return graph.op("Add", graph.op("Mul", x, gate), x)


def convolution(graph, x):
    return graph.op("Conv", graph.op("Relu", x), normal((8, 8, 3, 3)), pads=[1] * 4, strides=[2, 2])


def attention(graph, x):
    scores = graph.op("MatMul", x, graph.op("Transpose", x, perm=[0, 2, 1]))
    return graph.op("MatMul", graph.op("Softmax", scores), graph.op("MatMul", x, normal((16, 16))))


CASES = [
    (softmax, np.float32, [(40, 50), (2, 70000)]),
    (softmax, np.float32, [(40, 50), (2, 7000)]),
    (norm, np.float32, [(40, 50), (2, 7000)]),
    (broadcast, np.float32, [(300, 2), (200, 90)]),
    (broadcast, np.float16, [(300, 2), (200, 90)]),
    (convolution, np.float32, [(2, 8, 2, 2), (3, 8, 33, 30)]),
    (attention, np.float32, [(2, 3, 16), (3, 70, 16)]),
]


@pytest.mark.parametrize(("build", "dtype", "shapes"), CASES)
def test_order_of_shapes_does_not_matter(build, dtype, shapes):
    graph = Graph(*({"x": normal(shape, dtype)} for shape in shapes))
    model = graph.model(build(graph, "x"))
    one, other = Session(model), Session(model)
    forwards = [one.run(None, feed)[0] for feed in graph.feeds]
    backwards = [other.run(None, feed)[0] for feed in reversed(graph.feeds)]
    for first, second in zip(forwards, reversed(backwards), strict=True):
        np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize(("given", "same", "other"), [("sizes", [5, 12], [7, 4]), ("scales", [1, 2.0], [1.5, 0.5])])
def test_resize_copies_along_an_axis_that_keeps_its_size(mode, given, same, other):
    x = normal((1, 2, 5, 6))
    x[0, 0, 2, 3] = np.inf  # Even a weight of 0 would carry it into the next row.
    graph = Graph({"x": x, given: other}, {"x": x, given: same}, opset=19)
    lists = [given] if given == "scales" else [None, given]
    model = graph.model(graph.op("Resize", "x", None, *lists, mode=mode, axes=[2, 3]))
    session = Session(model)
    _, [later] = (session.run(None, feed) for feed in graph.feeds)
    np.testing.assert_array_equal(later, Session(model).run(None, graph.feeds[1])[0])
    assert np.isfinite(np.delete(later, 2, axis=2)).all()
