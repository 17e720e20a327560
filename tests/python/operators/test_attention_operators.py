"""The standard's Attention, RotaryEmbedding and TensorScatter, and ONNX Runtime's attention for encoders."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

from harness import (
    CONTRIB,
    PROVIDER_ERRORS,
    Const,
    Graph,
    Session,
    assert_matches_cpu,
    assert_model_matches_cpu,
    integers,
    needs_opset_28,
    node_graph,
    normal,
)


def i32(values):
    return np.array(values, np.int32)


def assert_matches_onnx(op_type, *inputs, **node):
    graph, results = node_graph(op_type, *inputs, opset=24, **node)
    want = ReferenceEvaluator(graph.model(*results)).run(None, graph.feeds[0])
    return graph.assert_matches_cpu(*results, expect=lambda **_: want, optimize=False)


@pytest.mark.parametrize("mode", range(4))
def test_attention_with_a_past_a_short_mask_and_each_score_output(mode):
    q, k, v = normal((2, 3, 32)), normal((2, 3, 16)), normal((2, 3, 12))
    past = normal((2, 2, 4, 8)), normal((2, 2, 4, 6))
    attributes = {"q_num_heads": 4, "kv_num_heads": 2, "is_causal": 1, "scale": 0.3, "qk_matmul_output_mode": mode}
    attributes |= {"softcap": 2.0} if mode else {"softmax_precision": 1}
    assert_matches_onnx("Attention", q, k, v, normal((3, 6)), *past, outputs=4, **attributes)


@pytest.mark.parametrize(("dtype", "queries", "width"), [(np.float16, 40, 16), (np.float32, 40, 8), (np.float64, 5, 4)])
def test_attention_stops_at_each_length_and_gives_zeros_where_all_is_masked(dtype, queries, width):
    q, (k, v) = normal((2, 2, queries, width), dtype), normal((2, 2, 1, 90, width), dtype)
    mask = integers((queries, 90), 0, 4) > 0
    mask[1] = False
    assert_matches_onnx("Attention", q, k, v, mask, None, None, np.array([3, 77]), is_causal=1, scale=0.25)


def test_attention_wider_than_any_kernel():
    assert_matches_onnx("Attention", *normal((3, 1, 2, 5, 264)), is_causal=1)


def test_attention_without_keys_or_queries():
    graph = Graph(*({"q": normal((1, 2, m, 4)), "k": normal((1, 2, n, 4))} for m, n in [(3, 0), (0, 2)]), opset=23)
    graph.assert_matches_cpu(graph.op("Attention", "q", "k", "k"), expect=lambda q, k: [np.zeros_like(q)])


@pytest.mark.parametrize("mode", ["linear", "circular"])
def test_tensor_scatter(mode):
    starts = np.array([1, 9 if mode == "circular" else 3])
    assert_matches_onnx("TensorScatter", normal((2, 3, 5, 8)), normal((2, 3, 2, 8)), starts, mode=mode)
    assert_matches_onnx("TensorScatter", integers((2, 5)), integers((2, 3)), mode=mode, axis=1)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(interleaved):
    cos, sin = normal((2, 9, 4))
    standard = {"interleaved": interleaved, "rotary_embedding_dim": 8}
    assert_matches_onnx(
        "RotaryEmbedding", normal((2, 3, 24)), cos, sin, integers((2, 3), 0, 9), num_heads=2, **standard
    )
    assert_matches_onnx("RotaryEmbedding", normal((2, 2, 3, 8)), *normal((2, 2, 3, 4)), interleaved=interleaved)
    graph = Graph({"x": normal((2, 3, 24)), "heads": normal((2, 2, 3, 8)), "at": integers((2, 3), 0, 9), "from": [4]})
    contrib = {"domain": CONTRIB, "interleaved": interleaved}
    graph.assert_matches_cpu(
        graph.op("RotaryEmbedding", "x", "at", cos, sin, is_packed_batching=1, scale=1.0, **contrib),
        graph.op("RotaryEmbedding", "x", "from", cos, sin, num_heads=2, rotary_embedding_dim=8, **contrib),
        graph.op("RotaryEmbedding", "heads", "at", cos, sin, **contrib),
    )


MASKS = {
    "lengths": lambda: i32([5, 2]),
    "ends_and_starts": lambda: i32([5, 4, 1, 2]),
    "keys": lambda: integers((2, 5), 0, 2, np.int32) | i32([1, 0, 0, 0, 0]),
    "pairs": lambda: integers((2, 3, 5), 0, 2, np.int32) | i32([1, 0, 0, 0, 0]),
}


@pytest.mark.parametrize("mask", MASKS)
def test_projected_attention_with_a_past(mask):
    x, w, past = normal((2, 3, 8)), Const(normal((8, 48), scale=0.4)), normal((2, 2, 2, 2, 8))
    inputs = x, w, Const(normal(48)), MASKS[mask](), past
    attributes = {"num_heads": 2, "unidirectional": int(mask == "keys"), "mask_filter_value": -3.0}
    assert_matches_cpu("Attention", *inputs, domain=CONTRIB, outputs=2, dynamic=True, **attributes)


def test_projected_attention_with_unequal_widths_and_a_bias():
    inputs = normal((2, 11, 8)), normal((8, 28), scale=0.4), normal(28), None, None, normal((1, 2, 11, 11))
    assert_matches_cpu("Attention", *inputs, domain=CONTRIB, num_heads=2, qkv_hidden_sizes=[8, 8, 12], scale=0.5)


def softmax_attention(q, k, v, bias=0.0):
    """All are [batch, heads, length, features], and the result is [batch, length, heads * features]."""
    scores = q @ k.swapaxes(2, 3) / np.sqrt(q.shape[3]) + bias
    weights = np.exp(scores - scores.max(3, keepdims=True))
    y = weights / weights.sum(3, keepdims=True) @ v
    return y.swapaxes(1, 2).reshape(y.shape[0], y.shape[2], -1).astype(np.float32)


def test_projected_attention_with_rotary_a_square_mask_and_a_shared_buffer():
    x, w, past = normal((1, 2, 8)), normal((8, 48), scale=0.4), normal((2, 1, 2, 7, 8))
    square = integers((1, 1, 7, 7), 0, 2, np.int32)
    square[..., 0] = 1
    q, k, v = (x @ w).reshape(1, 2, 3, 2, 8).transpose(2, 0, 3, 1, 4)
    angles = np.arange(3, 5)[:, None] / 10000 ** (np.arange(2) / 2)
    for part in q, k:
        turned = (part[..., :2] + 1j * part[..., 2:4]) * np.exp(1j * angles)
        part[..., :2], part[..., 2:4] = turned.real, turned.imag
    present = past.copy()
    present[:, :, :, 3:5] = k, v
    y = softmax_attention(q, *present[:, :, :, :5], (1 - square[:, :, 3:5, :5]) * -10000.0)
    attributes = {"num_heads": 2, "do_rotary": 1, "rotary_embedding_dim": 4, "past_present_share_buffer": 1}
    inputs = x, w, np.zeros(48, np.float32), square, past, None, i32([3])
    assert_matches_cpu("Attention", *inputs, domain=CONTRIB, outputs=2, expect=[y, present], **attributes)


@pytest.mark.parametrize("per_column", [False, True])
def test_quantized_attention(per_column):
    shape = 48 if per_column else ()
    x, w = integers((2, 3, 16), 0, 256, np.uint8), Const(integers((16, 48), -60, 60, np.int8))
    scales = np.float32(0.01), normal(shape, scale=0.001, mean=0.01)
    rest = (np.uint8(120), integers(shape, -3, 3, np.int8), normal((2, 2, 2, 2, 8))) if per_column else ()
    attributes = {"num_heads": 2, "outputs": 1 + per_column, "unidirectional": int(per_column), "scale": 0.2}
    assert_matches_cpu("QAttention", x, w, normal(48), *scales, i32([3, 2]), *rest, domain=CONTRIB, **attributes)


def test_multi_head_attention_with_every_plain_input():
    operands = normal((2, 3, 16)), normal((2, 3, 16)), normal((2, 3, 16)), normal(48)
    rest = MASKS["keys"](), normal((2, 1, 3, 5)), *normal((2, 2, 2, 2, 8))
    attributes = {"num_heads": 2, "scale": 0.4, "mask_filter_value": -5.0}
    graph = Graph({f"x{i}": x for i, x in enumerate(operands + rest)})
    model = graph.model(*graph.multi("MultiHeadAttention", 4, *graph.feeds[0], domain=CONTRIB, **attributes))
    model.graph.output[3].type.tensor_type.elem_type = TensorProto.FLOAT  # The schema leaves the scores' type open.
    assert_model_matches_cpu(model, *graph.feeds)
    assert_matches_cpu("MultiHeadAttention", *operands, domain=CONTRIB, num_heads=2, unidirectional=1, dynamic=True)


def test_multi_head_attention_across_sequences():
    graph = Graph(
        {"q": normal((2, 3, 16)), "k": normal((2, 5, 16)), "v": normal((2, 5, 8)), "kv": normal((2, 2, 5, 8))}
    )
    graph.assert_matches_cpu(
        graph.op("MultiHeadAttention", "q", "k", "v", None, MASKS["lengths"](), domain=CONTRIB, num_heads=2),
        graph.op("MultiHeadAttention", "q", "kv", "kv", normal(48), domain=CONTRIB, num_heads=2),
    )


def test_multi_head_attention_with_packed_inputs():
    packed = normal((2, 5, 2, 3, 8))
    q, k, v = packed.transpose(3, 0, 2, 1, 4)
    node = {"domain": CONTRIB, "num_heads": 2}
    assert_matches_cpu("MultiHeadAttention", packed, expect=[softmax_attention(q, k, v)], **node)
    hidden = np.where(np.arange(5) < np.reshape([5, 2], (2, 1, 1, 1)), 0, -10000)
    inputs = (
        packed[:, :, :, 0].reshape(2, 5, 16),
        packed[:, :, :, 1:].copy(),
        None,
        None,
        i32([5, 2, 0, 5, 10, 0, 5, 10]),
    )
    assert_matches_cpu("MultiHeadAttention", *inputs, expect=[softmax_attention(q, k, v, hidden)], **node)


def test_multi_head_attention_reads_a_shared_buffer_through_its_beams():
    operands, past, beams = normal((3, 4, 1, 16)), normal((2, 4, 2, 6, 8)), integers((2, 2, 6), 0, 2, np.int32)
    q, k, v = operands.reshape(3, 4, 2, 1, 8)
    present = past.copy()
    present[:, :, :, 3:4] = k, v
    seen = present[:, :, :, :4].copy()
    for sequence, place in np.ndindex(4, 3):
        seen[:, sequence, :, place] = past[:, sequence // 2 * 2 + beams.reshape(4, 6)[sequence, place], :, place]
    inputs = *operands, None, None, None, *past, i32([3]), beams
    want = [softmax_attention(q, *seen), *present]
    assert_matches_cpu("MultiHeadAttention", *inputs, domain=CONTRIB, num_heads=2, outputs=3, expect=want)


@pytest.mark.parametrize(
    ("op_type", "inputs", "message"),
    [
        ("TensorScatter", [(1, 4, 2), (1, 2, 2), np.array([3])], "outside the cache"),
        ("RotaryEmbedding", [(1, 1, 1, 4), (3, 2), (3, 2), np.array([[3]])], "position is outside"),
        ("Attention", [(1, 1, 2, 4)] * 3 + [None] * 3 + [np.array([3])], "nonpad_kv_seqlen"),
    ],
)
def test_a_place_out_of_range_is_an_error(op_type, inputs, message):
    inputs = (normal(x) if isinstance(x, tuple) else x for x in inputs)
    with pytest.raises(PROVIDER_ERRORS, match=message):
        assert_matches_cpu(op_type, *inputs, opset=24, expect=[])


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(("queries", "width"), [(4, 8), (40, 32), (5, 264)])
@pytest.mark.parametrize("mask", ["additive", "boolean", "lengths"])
def test_a_mask_does_not_turn_nan_into_zeros(dtype, queries, width, mask):
    q, k, v = normal((3, 2, 2, queries, width), dtype)
    q[0, 0, 1, 0] = k[1, 0, 0, 3] = np.nan
    masks = {
        "additive": [normal((queries, queries), dtype)],
        "boolean": [np.tri(queries, dtype=bool)],
        "lengths": [None, None, None, np.array([queries, 2])],
    }
    graph, [y] = node_graph("Attention", q, k, v, *masks[mask], opset=24)
    [got] = Session(graph.model(y)).run(None, graph.feeds[0])
    want = np.zeros(got.shape, bool)
    want[0, 0, 1] = want[1, 0] = True
    np.testing.assert_array_equal(np.isnan(got), want)


@needs_opset_28
@pytest.mark.parametrize("window", [{}, {"left_window_size": 3, "is_causal": 1}, {"right_window_size": 9}])
def test_the_newest_attention_is_one_dispatch(window):
    graph, [y] = node_graph("Attention", *normal((3, 2, 2, 70, 16)), opset=25, **window)
    want = ReferenceEvaluator(graph.model(y)).run(None, graph.feeds[0])
    assert graph.assert_matches_cpu(y, expect=lambda **_: want).families() == ["attention"]


@pytest.mark.parametrize("layout", [0, 1])
@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ((2, 5, 96), {"num_heads": 3, "rotary_embedding_dim": 20, "scale": 0.5}),
        ((2, 3, 5, 20), {"interleaved": 1}),
        ((2, 5, 60), {"num_heads": 3}),
    ],
)
def test_rotary_embedding_of_three_streams(layout, shape, attributes):
    inputs = normal(shape), integers((3, 2, 5), 0, 30), *map(Const, normal((2, 30, 10)))
    assert_matches_cpu(
        "MRotaryEmbedding", *inputs, mrope_section=[5, 3, 2], mrope_layout=layout, domain=CONTRIB, **attributes
    )
