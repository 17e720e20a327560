"""Norms and attention become one dispatch each, however they are spelled, and layouts cost no copies."""

import numpy as np
import pytest
from onnx import TensorProto

from harness import FUSED, PORTABLE, Graph, integers, normal

TIERS = {"float32": (np.float32, {}), "float16": (np.float16, {}), "float16 without matrices": (np.float16, PORTABLE)}


def tiers(session):
    return [kernel.split("/")[0] for kernel in session.kernels()]


def layer_norm(g, x, width):
    centred = g.op("Sub", x, g.op("ReduceMean", x, [-1]))
    deviation = g.op("Sqrt", g.op("Add", g.op("ReduceMean", g.op("Pow", centred, 2.0), [-1]), 1e-5))
    return g.op("Add", g.op("Mul", g.op("Div", centred, deviation), normal(width)), normal(width))


def rms_norm(g, x, width):
    scale = g.op("Reciprocal", g.op("Sqrt", g.op("Add", g.op("ReduceMean", g.op("Mul", x, x), [-1]), 1e-5)))
    return g.op("Mul", normal(width), g.op("Mul", x, scale))


def softmax(g, x, _width):
    weights = g.op("Exp", g.op("Sub", x, g.op("ReduceMax", x, [-1])))
    return g.op("Div", weights, g.op("ReduceSum", weights, [-1]))


@pytest.mark.parametrize("width", [7, 384, 5000])
@pytest.mark.parametrize("spell", [layer_norm, rms_norm, softmax])
def test_spelled_out_norm_is_one_dispatch(spell, width):
    g = Graph({"x": normal((2, 3, width))}, {"x": normal((5, 1, width))})
    session = g.assert_matches_cpu(spell(g, "x", width), options=FUSED, optimize=False)
    assert session.families() == ["rows"]
    assert session.counts()["compiles"] == 1


def attention_feed(dtype, batch, queries, keys, features, value_features):
    feed = {"q": (queries, features), "k": (keys, features), "v": (keys, value_features)}
    feed = {name: normal((batch, length, 2, width), dtype) for name, (length, width) in feed.items()}
    return feed | {"mask": (integers((batch, 1, 1, keys), 0, 4) == 0) & (np.arange(keys) > 0)}


def attention_weights(g, dtype):
    dots = g.op("MatMul", g.op("Transpose", "q", perm=[0, 2, 1, 3]), g.op("Transpose", "k", perm=[0, 2, 3, 1]))
    return g.op("Softmax", g.op("Where", "mask", dtype(-np.inf), g.op("Mul", dots, dtype(0.2))))


def weighted_values(g, weights):
    return g.op("MatMul", weights, g.op("Transpose", "v", perm=[0, 2, 1, 3]))


@pytest.mark.parametrize("features", [(32, 32), (20, 6)])
@pytest.mark.parametrize("tier", TIERS)
def test_attention_at_any_length(tier, features, attention_tier):
    dtype, options = TIERS[tier]
    name = attention_tier if tier == "float16" else "portable"
    g = Graph(*(attention_feed(dtype, *sizes, *features) for sizes in [(2, 70, 131), (3, 9, 5), (1, 33, 64)]))
    session = g.assert_matches_cpu(weighted_values(g, attention_weights(g, dtype)), options=options)
    assert tiers(session) == [f"attention.{name}"]


@pytest.mark.parametrize("zeroed", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_fully_masked_query_gives_nan_unless_the_model_zeroes_it(dtype, zeroed):
    feed = attention_feed(dtype, 2, 5, 40, 16, 16)
    feed["mask"][1] = True
    g = Graph(feed)
    weights = attention_weights(g, dtype)
    if zeroed:
        weights = g.op("Where", g.op("IsNaN", weights), dtype(0), weights)
    session = g.assert_matches_cpu(weighted_values(g, weights))
    assert len(session.dispatches()) == 1
    assert np.isnan(session.run(None, feed)[0][1]).all() != zeroed


def test_attention_whose_weights_are_returned_too():
    g = Graph(attention_feed(np.float32, 2, 9, 12, 16, 16))
    weights = attention_weights(g, np.float32)
    g.assert_matches_cpu(weighted_values(g, weights), weights)


def test_softmax_in_float32_between_float16_products(attention_tier):
    g = Graph(attention_feed(np.float16, 1, 20, 20, 16, 16))
    dots = g.op("MatMul", g.op("Transpose", "q", perm=[0, 2, 1, 3]), g.op("Transpose", "k", perm=[0, 2, 3, 1]))
    weights = g.op("Softmax", g.op("Mul", g.op("Cast", dots, to=TensorProto.FLOAT), 0.25))
    session = g.assert_matches_cpu(weighted_values(g, g.op("Cast", weights, to=TensorProto.FLOAT16)))
    assert tiers(session) == [f"attention.{attention_tier}"]


def test_channels_stay_last_between_convolutions():
    def convolve(x, inputs, outputs, **attributes):
        return g.op("Conv", x, normal((outputs, inputs, 3, 3), scale=0.1), normal(outputs), pads=[1] * 4, **attributes)

    g = Graph({"x": normal((2, 3, 12, 12))})
    stem = g.op("MaxPool", g.op("Relu", convolve("x", 3, 16)), kernel_shape=[2, 2], strides=[2, 2])
    block = convolve(g.op("Clip", convolve(stem, 1, 16, group=16), 0.0, 6.0), 16, 16)
    pooled = g.op("GlobalAveragePool", g.op("Relu", g.op("Add", block, stem)))
    session = g.assert_matches_cpu(g.op("Flatten", pooled), options=FUSED)
    work = [dispatch for dispatch in session.dispatches() if not dispatch["kernel"].endswith(" merge")]
    assert [dispatch["ops"][0] for dispatch in work] == ["Conv", "MaxPool", "Conv", "Conv", "GlobalAveragePool"]


def exported_group_norm(g, x, groups):
    grouped = g.op("InstanceNormalization", g.op("Reshape", x, [0, groups, -1]), normal(groups), normal(groups))
    return g.op("Reshape", grouped, g.op("Shape", x))


def test_exported_group_norm_stays_channels_last():
    g = Graph({"x": normal((2, 8, 5, 6))}, {"x": normal((3, 8, 7, 4))})
    y = g.op("Relu", exported_group_norm(g, g.op("Conv", "x", normal((24, 8, 1, 1))), 4))
    session = g.assert_matches_cpu(g.op("Conv", y, normal((8, 24, 3, 3), scale=0.1), pads=[1] * 4), options=FUSED)
    assert session.families()[:5] == ["gemm", "reduce", "reduce", "map", "gemm"]
    assert session.counts()["compiles"] == 1


@pytest.mark.parametrize(
    ("shapes", "groups"),
    [([(2, 6, 5), (1, 6, 8)], 3), ([(2, 6, 3, 2, 2)], 1), ([(2, 6, 4, 3)], 4), ([(2, 4, 3, 3), (2, 6, 3, 3)], 2)],
)
def test_exported_group_norm_whether_or_not_groups_are_whole_channels(shapes, groups):
    g = Graph(*({"x": normal(shape, mean=3)} for shape in shapes))
    g.assert_matches_cpu(exported_group_norm(g, "x", groups), optimize=False)


def test_instance_norm_of_a_transpose_is_no_group_norm():
    g = Graph({"x": normal((2, 8, 4))})
    g.assert_matches_cpu(g.op("InstanceNormalization", g.op("Transpose", "x", perm=[0, 2, 1]), normal(4), normal(4)))
