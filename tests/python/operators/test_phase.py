"""The exporters' spelling of atan2: the phase that PyTorch gives for a spectrum, and literal anywhere else."""

import numpy as np
import pytest

from harness import Graph, Session, assert_close, normal

LENGTH = 20


def spelled_atan2(graph, y, x, dtype=np.float32, turn=np.pi):
    op, zero, pi = graph.op, dtype(0), dtype(turn)
    angle = op("Atan", op("Div", y, x))
    left = op("Where", op("Greater", y, zero), op("Add", angle, pi), op("Sub", angle, pi))
    return op("Where", op("Less", x, zero), left, angle)


def by_stft(graph):
    spectrum = graph.op("STFT", graph.op("Reshape", "x", [1, -1, 1]), LENGTH, None, LENGTH)
    turned = graph.op("Transpose", graph.op("Squeeze", spectrum, [0]), perm=[2, 0, 1])
    return [graph.op("Gather", turned, part) for part in (1, 0)]


def by_scaled_dft(graph):
    spectrum = graph.op("DFT", graph.op("Unsqueeze", "x", [2]), onesided=1)
    scaled = graph.op("Div", spectrum, graph.feeds[0]["x"].dtype.type(LENGTH**0.5))
    return [graph.op("Squeeze", graph.op("Slice", scaled, [part], [part + 1], [2]), [2]) for part in (1, 0)]


def frames(count, dtype=np.float32):
    """The first is silent, and the second has a negative first and middle bin."""
    x = normal((count, LENGTH), dtype)
    x[0] = 0
    x[1, ::2] -= 5
    return {"x": x}


@pytest.mark.parametrize(
    ("parts", "dtype"), [(by_stft, np.float32), (by_scaled_dft, np.float32), (by_stft, np.float16)]
)
def test_phase_of_a_spectrum(parts, dtype):
    graph = Graph(frames(3, dtype), frames(7, dtype))
    session = Session(graph.model(spelled_atan2(graph, *parts(graph), dtype)))
    for feed in graph.feeds:
        want = np.angle(np.fft.rfft(feed["x"].astype(np.float64)) + 0).astype(dtype)
        assert want[1, 0] == want[1, -1] == dtype(np.pi)
        assert_close(session.run(None, feed)[0], want)


def test_other_operands_keep_the_literal_meaning():
    y, x = np.meshgrid(*[np.float32([-2, 0, 3])] * 2)
    graph = Graph({"y": y, "x": x})
    graph.assert_matches_cpu(spelled_atan2(graph, "y", "x"))


def test_another_formula_keeps_its_meaning():
    graph = Graph(frames(3))
    y, x = by_stft(graph)
    got, y, x = Session(graph.model(spelled_atan2(graph, y, x, turn=3), y, x)).run(None, graph.feeds[0])
    with np.errstate(invalid="ignore"):
        assert_close(got, np.arctan(y / x) + (x < 0) * np.where(y > 0, 3, -3).astype(np.float32))


def test_a_padded_condition_keeps_its_meaning():
    graph = Graph({"x": normal((2, LENGTH), mean=-9)})
    op, (y, x) = graph.op, by_stft(graph)
    angle, pi = op("Atan", op("Div", y, x)), np.float32(np.pi)
    left = op("Where", op("Greater", y, 0.0), op("Add", angle, pi), op("Sub", angle, pi))
    but_the_first_bin = op("Pad", op("Slice", op("Less", x, 0.0), [1], [LENGTH], [1]), [0, 1, 0, 0])
    got, angle = Session(graph.model(op("Where", but_the_first_bin, left, angle), angle)).run(None, graph.feeds[0])
    assert_close(got[:, 0], angle[:, 0])
