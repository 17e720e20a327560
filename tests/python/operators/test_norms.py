"""Normalisations, softmax and the losses that are built on it."""

import numpy as np
import pytest

from harness import CONTRIB, PROVIDER_ERRORS, Const, Graph, assert_matches_cpu, integers, normal, uniform


def standardized(x, axes, epsilon=1e-5):
    x = x.astype(np.float64)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def batch_statistics(shape):
    return [Const(normal(shape)), Const(normal(shape)), Const(normal(shape)), Const(uniform(shape, 0.5, 2))]


def test_batch_normalization_2x2x2():
    assert_matches_cpu("BatchNormalization", normal((2, 2, 2)), *batch_statistics(2))


def test_batch_normalization_8d():
    assert_matches_cpu("BatchNormalization", normal((2, 3, 2, 1, 2, 3, 1, 2)), *batch_statistics(3), epsilon=0.1)


def test_batch_normalization_of_each_element():
    assert_matches_cpu("BatchNormalization", normal((2, 3, 4)), *batch_statistics((3, 4)), spatial=0, opset=7)


@pytest.mark.parametrize("node", [{"opset": 9, "outputs": 5}, {"opset": 15, "outputs": 3, "training_mode": 1}])
def test_batch_normalization_in_training(node):
    statistics = [value.value for value in batch_statistics(3)]
    x = normal((4, 3, 5), mean=2)
    scale, bias, mean, variance = statistics
    y = standardized(x, (0, 2)) * scale[:, None] + bias[:, None]
    saved = [x.mean((0, 2)), (x.var((0, 2)) + 1e-5) ** -0.5]
    expect = [np.float32(y), 0.7 * mean + 0.3 * saved[0], 0.7 * variance + 0.3 * x.var((0, 2)), *saved]
    assert_matches_cpu("BatchNormalization", x, *statistics, momentum=0.7, expect=expect[: node["outputs"]], **node)


def test_batch_normalization_of_mixed_types():
    x, one = normal((3, 2), np.float16), np.ones(2, np.float32)
    assert_matches_cpu("BatchNormalization", x, 2 * one, one, one, one, epsilon=0.0, expect=[2 * x - 1])


def test_instance_and_group_normalization_of_changing_sizes():
    graph = Graph(*({"x": normal(shape, mean=3)} for shape in [(2, 6, 4, 5), (1, 6, 7, 3)]))
    groups = graph.op("GroupNormalization", "x", normal(6), normal(6), num_groups=2, epsilon=0.01)
    session = graph.assert_matches_cpu(graph.op("InstanceNormalization", "x", normal(6), normal(6)), groups)
    assert (len(session.dispatches()), session.counts()["compiles"]) == (2, 1)


def test_group_normalization_of_opset_18_scales_whole_groups():
    assert_matches_cpu("GroupNormalization", normal((1, 4, 3)), normal(2), normal(2), num_groups=2, opset=18)


def test_norms_of_empty_rows():
    assert_matches_cpu("InstanceNormalization", normal((1, 2, 0)), normal(2), normal(2), expect=[normal((1, 2, 0))])
    assert_matches_cpu("LayerNormalization", normal((2, 0)), normal(0), expect=[normal((2, 0))], dynamic=True)


@pytest.mark.parametrize(("channels_last", "activation"), [(1, 1), (0, 0)])
def test_group_norm(channels_last, activation):
    x, scale, bias = normal((2, 3, 5, 6), np.float16, scale=300), normal(6), normal(6)
    y = standardized(x.reshape(2, 15, 3, 2), (1, 3)).reshape(x.shape) * scale + bias
    y = np.float16(y / (1 + np.exp(-y)) if activation else y)
    x, y = (x, y) if channels_last else (np.moveaxis(x, 3, 1), np.moveaxis(y, 3, 1))
    attributes = {"groups": 3, "activation": activation, "channels_last": channels_last}
    assert_matches_cpu("GroupNorm", x, scale, bias, domain=CONTRIB, expect=[y], **attributes)


@pytest.mark.parametrize("skip_shape", [(2, 3, 5, 6), (2, 1, 1, 6), (2, 6)])
@pytest.mark.parametrize("whole", [False, True], ids=["plain", "with a bias, SiLU and the sum"])
def test_skip_group_norm(skip_shape, whole):
    x, skip, added = (normal(shape, np.float16) for shape in ((2, 3, 5, 6), skip_shape, 6))
    scale, bias = normal(6), normal(6)
    total = np.float64(x) + (skip[:, None, None] if skip.ndim == 2 else skip) + added * whole
    y = standardized(total.reshape(2, 15, 3, 2), (1, 3)).reshape(x.shape) * scale + bias
    expect = [np.float16(each) for each in ([y / (1 + np.exp(-y)), total] if whole else [y])]
    attributes = {"groups": 3, "activation": int(whole), "outputs": len(expect), "domain": CONTRIB}
    assert_matches_cpu("SkipGroupNorm", x, scale, bias, skip, *[added] * whole, expect=expect, atol=5e-3, **attributes)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_layer_normalization_with_statistics(dtype):
    x, scale, bias = normal((3, 4, 5), dtype, mean=2), normal((4, 5), dtype), normal((4, 5), dtype)
    assert_matches_cpu("LayerNormalization", x, scale, bias, axis=1, outputs=3)


def test_layer_normalization_in_float64():
    x, scale = normal((2, 70), np.float64, mean=100), normal(70, np.float64)
    assert_matches_cpu("LayerNormalization", x, scale, epsilon=0.5, expect=[standardized(x, -1, 0.5) * scale])


def test_root_mean_square_norms():
    x = normal((3, 2, 33), np.float16, scale=400)
    session = assert_matches_cpu("RMSNormalization", x, Const(normal(33, np.float16)), opset=23, dynamic=True)
    assert len(session.dispatches()) == 1
    assert_matches_cpu("SimplifiedLayerNormalization", normal((3, 2, 4)), normal((2, 4)), axis=1, outputs=2)


def test_lp_normalization_leaves_zeros():
    graph = Graph({"x": normal((3, 4)) * np.float32([[1], [0], [1]])})
    graph.assert_matches_cpu(graph.op("LpNormalization", "x"), graph.op("LpNormalization", "x", p=1, axis=0))


@pytest.mark.parametrize(
    "node", [{}, {"axes": [1, -1]}, {"opset": 8}, {"opset": 8, "across_channels": 1, "normalize_variance": 0}]
)
def test_mean_variance_normalization(node):
    assert_matches_cpu("MeanVarianceNormalization", normal((2, 3, 2, 4), mean=1), **node)


def test_lrn():
    assert_matches_cpu("LRN", normal((2, 7, 2, 3)), size=5, alpha=0.5, beta=0.6, bias=2.0)


def test_lrn_of_an_even_size_leans_forward():
    x, expect = np.float32([[1, 2, 3]]), np.float32([[1 / 5, 2 / 13, 3 / 9]])
    assert_matches_cpu("LRN", x, size=2, alpha=2.0, beta=1.0, bias=0.0, expect=[expect])


@pytest.mark.parametrize(("opset", "axis"), [(11, 1), (13, 1), (13, -1)])
def test_softmax_and_its_logarithm(opset, axis):
    graph = Graph(*({"x": normal((n, 3, 37), scale=10, mean=200)} for n in (2, 0)), opset=opset)
    graph.assert_matches_cpu(*(graph.op(op, "x", axis=axis) for op in ("Softmax", "LogSoftmax")))


def test_negative_log_likelihood_loss():
    graph = Graph({"x": normal((3, 4, 5)), "labels": integers((3, 5), 0, 4)})
    cases = [([], {"reduction": "none"}), ([uniform(4)], {"ignore_index": 2}), ([uniform(4)], {"reduction": "sum"})]
    graph.assert_matches_cpu(*(graph.op("NegativeLogLikelihoodLoss", "x", "labels", *w, **node) for w, node in cases))


def test_softmax_cross_entropy_loss():
    labels = np.int32([1, -100, 6, 0])
    assert_matches_cpu("SoftmaxCrossEntropyLoss", normal((4, 7)), labels, ignore_index=-100, outputs=2)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("NegativeLogLikelihoodLoss", [np.ones((1, 3), np.float32), [3]], {}, "out of range"),
        ("InstanceNormalization", [[[[1.0], [2.0]]], [1.0], [1.0]], {}, "the scale"),
        ("GroupNormalization", [[[1.0] * 3], [1.0] * 3, [1.0] * 3], {"num_groups": 2}, "do not form 2 groups"),
        ("LayerNormalization", [[[1.0] * 3], [1.0] * 2], {}, "does not broadcast"),
    ],
)
def test_bad_inputs_are_errors(op, inputs, attributes, message):
    with pytest.raises(PROVIDER_ERRORS, match=message):
        assert_matches_cpu(op, *inputs, dynamic=True, expect=[], **attributes)
