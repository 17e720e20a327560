"""The random operators. Seeded draws are held to their distributions within five standard errors."""

import math

import numpy as np
import pytest
from onnx import TensorProto

from harness import PROVIDER_ERRORS, Graph, Session, assert_close, assert_matches_cpu, normal

COUNT = 40_000


def draw(op, feed=None, outputs=1, **attributes):
    graph = Graph(feed or {})
    return Session(graph.model(*graph.multi(op, outputs, *graph.feeds[0], **attributes))).run(None, graph.feeds[0])


def assert_share(flags, probability):
    assert abs(flags.mean() - probability) <= 5 * math.sqrt(probability * (1 - probability) / flags.size)


@pytest.mark.parametrize("dtype", [TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE])
def test_uniform(dtype):
    [x] = draw("RandomUniform", shape=[COUNT], low=-1.0, high=3.0, dtype=dtype, seed=1.0)
    assert -1 <= x.min() < x.max() < 3
    for bound in (0, 1, 2.5):
        assert_share(x < bound, (bound + 1) / 4)
    assert_share((x[::2] < 1) == (x[1::2] < 1), 0.5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_normal(dtype):
    [x] = draw("RandomNormalLike", {"x": np.zeros((2, COUNT), dtype)}, mean=5.0, scale=2.0, seed=2.0)
    assert (x.dtype, x.shape) == (dtype, (2, COUNT))
    for z in (-3, -1, 0, 0.5, 2):
        assert_share(x < 5 + 2 * z, (1 + math.erf(z / math.sqrt(2))) / 2)


def test_bernoulli():
    chances = np.float32([0, 0.2, 1])
    [x] = draw("Bernoulli", {"p": np.tile(chances, (COUNT, 1))}, dtype=TensorProto.BOOL, seed=3.0)
    for flags, chance in zip(x.T, chances, strict=True):
        assert_share(flags, chance)


@pytest.mark.parametrize("samples", [1, 500])
def test_multinomial(samples):
    logits = np.float32([-np.inf, *np.log([0.1, 0.6]), -np.inf, np.log(0.3), -np.inf]) + 200
    [x] = draw("Multinomial", {"x": np.tile(logits, (COUNT // samples, 1))}, sample_size=samples, seed=4.0)
    assert (x.dtype, x.shape) == (np.int32, (COUNT // samples, samples))
    for label, chance in enumerate([0, 0.1, 0.6, 0, 0.3, 0]):
        assert_share(x == label, chance)


@pytest.mark.parametrize(("classes", "possible"), [(1, [0]), (70_000, [0, 255, 256, 65_535, 65_536, 69_999])])
def test_multinomial_reaches_exactly_the_possible_classes(classes, possible):
    logits = np.full((2, classes), -np.inf, np.float32)
    logits[:, possible] = 0
    [x] = draw("Multinomial", {"x": logits}, sample_size=100, dtype=TensorProto.INT64, seed=7.0)
    assert np.unique(x).tolist() == possible


def test_multinomial_without_a_possible_class_is_an_error():
    with pytest.raises(PROVIDER_ERRORS, match="not finite"):
        draw("Multinomial", {"x": [[-np.inf, -np.inf]]})


def test_each_run_draws_anew_from_one_plan_and_a_seed_repeats_the_runs():
    graph = Graph()
    seeded = graph.op("Add", graph.op("RandomNormal", shape=[64], seed=5.0), 1.0)
    model = graph.model(seeded, *(graph.op("RandomUniformLike", np.zeros(64, np.float32)) for _ in range(2)))
    sessions = Session(model), Session(model)
    first, second = (np.array([session.run(None, {}) for _ in range(3)]) for session in sessions)
    np.testing.assert_array_equal(first[:, 0], second[:, 0])
    assert len({row.tobytes() for row in [*first.reshape(-1, 64), *second[:, 1:].reshape(-1, 64)]}) == 15
    assert (sessions[0].counts()["compiles"], sessions[0].counts()["plans"]) == (1, 1)


def test_dropout_in_training():
    x = normal(COUNT)
    y, mask = draw("Dropout", {"x": x, "ratio": 0.25, "training": True}, outputs=2, seed=6)
    assert_share(mask, 0.75)
    assert_close(y, x * mask / np.float32(0.75))


def test_dropout_outside_training():
    assert_matches_cpu("Dropout", normal(5), 0.5, False, outputs=2)
    x = normal(5)
    assert_matches_cpu("Dropout", x, ratio=0.3, opset=10, outputs=2, expect=[x, np.ones(5, bool)])
    assert_matches_cpu("Dropout", x, opset=7)


def test_dropout_ratio_out_of_range_is_an_error():
    with pytest.raises(PROVIDER_ERRORS, match="'ratio' must be"):
        draw("Dropout", {"x": normal(5), "ratio": 1.0, "training": True})
