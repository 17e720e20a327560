"""MoE, QMoE and GatedAdd. Three tokens read their own experts, and forty are grouped."""

import numpy as np
import onnx
import pytest

from harness import (
    CONTRIB,
    PROVIDER_ERRORS,
    RUNTIME,
    Const,
    Graph,
    Session,
    assert_close,
    assert_matches_cpu,
    integers,
    normal,
    reference,
    uniform,
)

EXPERTS, WIDTH, INNER = 5, 64, 32
GPT_OSS = {"activation_type": "swiglu", "swiglu_fusion": 1, "activation_alpha": 1.702, "activation_beta": 1.0}
TOLERANCES = {np.float32: {"atol": 1e-4}, np.float16: {"atol": 1e-2, "rtol": 1e-2}}


def tokens(*counts, dtype=np.float32):
    return Graph(*({"x": normal((n, WIDTH), dtype), "logits": normal((n, EXPERTS), dtype)} for n in counts))


def layer(columns, depth, dtype=np.float32):
    return normal((EXPERTS, columns, depth), dtype, scale=depth**-0.5), normal((EXPERTS, columns), dtype)


def mix(graph, *weights, op="MoE", k=2, normalize_routing_weights=1, **attributes):
    attributes |= {"k": k, "normalize_routing_weights": normalize_routing_weights}
    return graph.op(op, "x", "logits", *weights, domain=CONTRIB, **attributes)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_swiglu_with_a_limit(dtype):
    graph = tokens(1, 3, 40, 75, dtype=dtype)
    y = mix(graph, *layer(2 * INNER, WIDTH, dtype), *layer(WIDTH, INNER, dtype), swiglu_limit=1.5, **GPT_OSS)
    session = graph.assert_matches_cpu(y, **TOLERANCES[dtype])
    assert session.families().count("gemm") == 2
    for feed in graph.feeds:
        before = session.counts()["submissions"]
        session.run(None, feed)
        assert session.counts()["submissions"] == before + 1


@pytest.mark.parametrize("normalize", [0, 1])
@pytest.mark.parametrize("activation", ["relu", "gelu", "silu", "identity"])
def test_plain_activations(activation, normalize):
    graph = tokens(3, 40)
    weights = layer(INNER, WIDTH)[0], None, *layer(WIDTH, INNER)
    y = mix(graph, *weights, k=3, activation_type=activation, normalize_routing_weights=normalize)
    graph.assert_matches_cpu(y, atol=1e-4)


def test_all_tokens_choose_one_expert_or_tie():
    graph = tokens(70, 70, 2)
    graph.feeds[0]["logits"][:, 3] = 20
    graph.feeds[1]["logits"][:] = graph.feeds[2]["logits"][:] = 0
    graph.assert_matches_cpu(mix(graph, *layer(INNER, WIDTH), *layer(WIDTH, INNER), k=1), atol=1e-4)


@pytest.mark.parametrize("spelling", ["concatenated", "apart"])
def test_other_spellings_of_the_gate(spelling):
    """The CPU provider has only the interleaved one."""
    graph, other = (tokens(3, 40) for _ in range(2))
    first, last = layer(2 * INNER, WIDTH), layer(WIDTH, INNER)
    wanted = iter(reference(other.model(mix(other, *first, *last, **GPT_OSS)), graph.feeds))
    gate, linear = ([part[:, start::2] for part in first] for start in (0, 1))
    joined = [np.concatenate(pair, axis=1) for pair in zip(gate, linear, strict=True)]
    weights, fusion = ((*gate, *last, *linear), 0) if spelling == "apart" else ((*joined, *last), 2)
    y = mix(graph, *weights, **GPT_OSS | {"swiglu_fusion": fusion})
    graph.assert_matches_cpu(y, expect=lambda **_: next(wanted), atol=1e-4)


def packed(codes, bits):
    each = 8 // bits
    padded = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % each)])
    return sum(padded[..., i::each] << (bits * i) for i in range(each)).astype(np.uint8)


def quantized_layer(columns, depth, bits, block, has_zeros, dtype):
    """The codes, scales and bias; the zero points; and the weights that they stand for."""
    blocks = (EXPERTS, columns, depth // block) if block else (EXPERTS, columns)
    codes = integers((EXPERTS, columns, depth), 0, 2**bits)
    scales = normal(blocks, dtype, scale=2 ** (1 - bits) / depth**0.5)
    zeros = integers(blocks, 0, 2**bits) if has_zeros else np.full(blocks, 2 ** (bits - 1))
    by_term = [np.repeat(x.reshape(EXPERTS, columns, -1), block or depth, axis=2) for x in (zeros, scales)]
    bias = normal((EXPERTS, columns), dtype)
    exact = ((codes - by_term[0]) * by_term[1]).astype(dtype)
    return (packed(codes, bits), scales, bias), packed(zeros, bits) if has_zeros else None, (exact, bias)


@pytest.mark.parametrize(
    ("bits", "block", "has_zeros", "dtype"),
    [
        (4, 32, False, np.float16),
        (4, 16, True, np.float32),
        (4, 0, True, np.float32),
        (8, 32, True, np.float16),
        (8, 0, False, np.float32),
        (2, 16, False, np.float32),
    ],
)
def test_quantised_experts_equal_their_float_twins(bits, block, has_zeros, dtype):
    """The CPU provider's own QMoE rounds the activations of 8-bit blocks, and always normalises the routing."""
    if RUNTIME < (1, 32) and bits == 8:
        pytest.skip("an older CPU provider weighs the experts in another way")
    graph, twin = (tokens(3, 40, dtype=dtype) for _ in range(2))
    first, last = (
        quantized_layer(*sizes, bits, block, has_zeros, dtype) for sizes in ((2 * INNER, WIDTH), (WIDTH, INNER))
    )
    wanted = iter(
        reference(
            twin.model(mix(twin, *first[2], *last[2], normalize_routing_weights=bits != 8, **GPT_OSS)), graph.feeds
        )
    )
    attributes = {
        "normalize_routing_weights": bits != 8,
        "expert_weight_bits": bits,
        **({"block_size": block} if block else {}),
        **GPT_OSS,
    }
    y = mix(graph, *first[0], *last[0], None, None, None, first[1], last[1], op="QMoE", **attributes)
    session = graph.assert_matches_cpu(y, expect=lambda **_: next(wanted), **TOLERANCES[dtype])
    assert session.report()["memory"]["weights"] < 1.5 * sum(x.nbytes for x in (*first[0], *last[0])) + 8192


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("bits", [None, 4, 8])
def test_a_few_tokens_stream_their_own_experts(bits, dtype):
    width = 256
    feeds = [{"x": normal((n, width), dtype), "logits": normal((n, EXPERTS), dtype)} for n in (1, 5)]
    graph, twin = Graph(*feeds), Graph(*feeds)
    first, last = (quantized_layer(columns, width, bits or 4, 32, True, dtype) for columns in (2 * width, width))
    plain = mix(twin, *first[2], *last[2], **GPT_OSS)
    inputs = *first[0], *last[0], None, None, None, first[1], last[1]
    y = mix(graph, *inputs, op="QMoE", expert_weight_bits=bits or 4, block_size=32, **GPT_OSS)
    session = Session(graph.model(y) if bits else twin.model(plain))
    for feed, want in zip(feeds, reference(twin.model(plain), feeds), strict=True):
        assert_close(session.run(None, feed), want, **TOLERANCES[dtype])
        assert session.families().count("gemv") == 2


@pytest.mark.parametrize(("normalize", "shares"), [(1, None), (0, "shares"), (1, "shares")])
def test_routing_of_quantised_experts(normalize, shares):
    if RUNTIME < (1, 32) and (normalize or shares):
        pytest.skip("an older CPU provider weighs the experts in another way")
    graph = Graph(*(feed | {"shares": uniform(feed["logits"].shape)} for feed in tokens(3, 40).feeds))
    graph.feeds[0]["logits"][0] = 0
    first, last = (quantized_layer(*sizes, 4, 32, True, np.float32) for sizes in ((2 * INNER, WIDTH), (WIDTH, INNER)))
    inputs = *first[0], *last[0], None, None, None, first[1], last[1], None, shares
    y = mix(graph, *inputs, op="QMoE", block_size=32, normalize_routing_weights=normalize, **GPT_OSS)
    graph.assert_matches_cpu(y, atol=1e-4)


def test_mxfp4():
    """The CPU provider has no such kernel. The layout is the one that onnxruntime-genai's builder writes."""
    levels = np.outer([1, -1], [0, 0.5, 1, 1.5, 2, 3, 4, 6]).ravel()
    float8 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.FLOAT8E8M0)
    inputs, exact, factors = [], [], uniform((2, EXPERTS), 0.5, 1.5)
    for factor, (columns, depth) in zip(factors, ((2 * INNER, WIDTH), (WIDTH, INNER)), strict=True):
        codes, bias = integers((EXPERTS, columns, depth), 0, 16), normal((EXPERTS, columns))
        powers = integers((EXPERTS, columns, depth // 32), -6, -2)
        inputs += [packed(codes.swapaxes(1, 2), 4), (powers + 127).astype(np.uint8).view(float8), bias]
        exact += [np.float32(levels[codes] * 2.0 ** powers.repeat(32, axis=2) * factor[:, None, None]), bias]
    graph, twin = (tokens(3, 40) for _ in range(2))
    wanted = iter(reference(twin.model(mix(twin, *exact, **GPT_OSS)), graph.feeds))
    y = mix(graph, *inputs, *[None] * 7, *factors, op="QMoE", quant_type="fp4", **GPT_OSS)
    graph.assert_matches_cpu(y, expect=lambda **_: next(wanted), atol=1e-4)


def test_no_tokens():
    graph = tokens(0, 3)
    session = Session(graph.model(mix(graph, *layer(INNER, WIDTH), *layer(WIDTH, INNER))))
    assert session.run(None, graph.feeds[0])[0].shape == (0, WIDTH)


@pytest.mark.parametrize(
    ("k", "inner", "message"), [(6, INNER, "k is 6, and there are 5"), (2, 16, "weight has the shape")]
)
def test_bad_nodes_are_named(k, inner, message):
    graph = tokens(3)
    with pytest.raises(PROVIDER_ERRORS, match=message):
        Session(graph.model(mix(graph, *layer(INNER, WIDTH), *layer(WIDTH, inner), k=k))).run(None, graph.feeds[0])


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_gated_add(dtype):
    x, y = normal((2, 2, 3, 40), dtype)
    assert_matches_cpu("GatedAdd", x, Const(y), normal((2, 3, 1), dtype), domain=CONTRIB)
