"""GroupQueryAttention."""

import ml_dtypes
import numpy as np
import pytest

from harness import (
    CONTRIB,
    PROVIDER_ERRORS,
    RUNTIME,
    Graph,
    Session,
    assert_close,
    integers,
    normal,
    reference,
    uniform,
)

HEADS, KEY_HEADS = 4, 2


def step(lengths, new, past, *, width=16, packed=False, dtype=np.float32):
    """`lengths` count the new tokens too."""
    batch = len(lengths)
    heads = {"q": HEADS + 2 * KEY_HEADS} if packed else {"q": HEADS, "k": KEY_HEADS, "v": KEY_HEADS}
    feed = {name: normal((batch, new, count * width), dtype) for name, count in heads.items()}
    feed |= {name: normal((batch, KEY_HEADS, past, width), dtype) for name in ("past_k", "past_v")}
    return feed | {"last": np.array(lengths, np.int32) - 1, "total": np.array(max(lengths), np.int32)}


def attend(graph, *rest, outputs=3, **attributes):
    names = [name if name in graph.feeds[0] else None for name in ("q", "k", "v", "past_k", "past_v", "last", "total")]
    heads = {"num_heads": HEADS, "kv_num_heads": KEY_HEADS}
    return graph.multi("GroupQueryAttention", outputs, *names, *rest, domain=CONTRIB, **heads, **attributes)


def rotary_caches(pairs, dtype=np.float32):
    angles = normal((700, pairs), scale=3)
    return np.cos(angles).astype(dtype), np.sin(angles).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_prompt_a_second_turn_and_a_step_with_packed_rotary_heads(dtype):
    turns = [([40], 40, 0), ([75], 35, 40), ([76], 1, 75)]
    graph = Graph(*(step(*turn, packed=True, dtype=dtype) for turn in turns))
    graph.assert_matches_cpu(*attend(graph, *rotary_caches(8, dtype), do_rotary=1))


@pytest.mark.parametrize("debug", ["", "no_subgroups"])
def test_ragged_steps_over_a_long_cache_with_a_window_a_cap_and_sinks(debug):
    graph = Graph(step([600, 3], 1, 640, width=32), step([130, 200], 1, 200, width=32))
    attributes = {"do_rotary": 1, "rotary_interleaved": 1, "local_window_size": 500, "softcap": 3.0, "scale": 0.3}
    outputs = attend(graph, *rotary_caches(8), None, None, normal(HEADS), **attributes)
    graph.assert_matches_cpu(*outputs, options={"debug": debug})


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_window_skips_tiles_and_the_unused_cache_is_never_read(dtype):
    feed = step([150], 50, 170, dtype=dtype)
    graph = Graph(feed)
    model = graph.model(attend(graph, local_window_size=20, smooth_softmax=1)[0])
    want = reference(model, [feed])[0][0]
    feed["past_k"][:, :, 100:] = feed["past_v"][:, :, 100:] = np.nan
    assert_close(Session(model).run(None, feed)[0], want)


def test_a_padded_prompt_without_a_past():
    feed = {name: x for name, x in step([6, 4], 6, 0).items() if not name.startswith("past")}
    graph = Graph(feed)
    model = graph.model(*attend(graph))
    (y, *presents), (want_y, *want_presents) = Session(model).run(None, feed), reference(model, [feed])[0]
    for sequence, length in enumerate([6, 4]):
        assert_close(y[sequence, :length], want_y[sequence, :length])
    assert_close(presents, want_presents)


@pytest.mark.parametrize("qk_output", [1, 2])
def test_positions_a_bias_and_the_scores(qk_output):
    graph = Graph(step([7], 3, 4) | {"at": integers((1, 3), 0, 50), "bias": normal((1, HEADS, 3, 7))})
    outputs = attend(graph, *rotary_caches(8), "at", "bias", outputs=4, do_rotary=1, qk_output=qk_output, softcap=4.0)
    graph.assert_matches_cpu(*outputs)


def test_without_causality():
    graph = Graph(step([9], 5, 4))
    graph.assert_matches_cpu(*attend(graph, causal=0))


def test_a_layer_without_keys_of_its_own():
    feed = step([9], 1, 9)
    graph = Graph(feed | {"k": feed["k"][:, :0], "v": feed["v"][:, :0]})
    graph.assert_matches_cpu(*attend(graph))


def test_norms_of_the_query_and_the_key():
    feed, weights = step([7], 3, 4), normal((2, 16))
    normed = dict(feed)
    for name, weight in zip("qk", weights, strict=True):
        heads = feed[name].reshape(1, 3, -1, 16)
        normed[name] = (heads / np.sqrt((heads**2).mean(3, keepdims=True) + 0.1) * weight).reshape(1, 3, -1)
    plain, graph = Graph(normed), Graph(feed)
    want = reference(plain.model(*attend(plain)), [normed])[0]
    graph.assert_matches_cpu(*attend(graph, *[None] * 7, *weights, qk_norm_epsilon=0.1), expect=lambda **_: want)


def test_a_length_outside_the_cache_is_an_error():
    feed = step([5], 1, 8)
    graph = Graph(feed)
    session = Session(graph.model(*attend(graph)))
    for last in (8, -1, 2**31 - 1):
        with pytest.raises(PROVIDER_ERRORS, match="seqlens_k gives a length beyond the cache"):
            session.run(None, feed | {"last": np.array([last], np.int32)})
    assert np.isfinite(session.run(None, feed)[0]).all()


@pytest.mark.parametrize("capacity", [5, 8])
def test_a_sliding_cache_through_prompts_and_steps(capacity):
    """Rows past those that it holds are unspecified, so each provider goes on from its own cache."""
    counts = [13, 1, 1, 1, 1, 3, 20, 1]
    turns = [step([total], new, capacity) for new, total in zip(counts, np.cumsum(counts), strict=True)]
    graph = Graph(*(feed | {"bias": normal((1, 1, len(feed["q"][0]), feed["total"]))} for feed in turns))
    attributes = {"do_rotary": 1, "local_window_size": 5, "sliding_window_cache": 1}
    model = graph.model(*attend(graph, *rotary_caches(8), None, "bias", normal(HEADS), **attributes))
    session, ours, theirs = Session(model), {}, {}
    for feed in graph.feeds:
        got, want = session.run(None, feed | ours), reference(model, [feed | theirs])[0]
        assert_close(got[0], want[0])
        assert_close(got[1][:, :, :5], want[1][:, :, :5])
        ours, theirs = ({"past_k": each[1], "past_v": each[2]} for each in (got, want))


def test_a_sliding_cache_in_a_ragged_batch():
    graph = Graph(step([3, 9, 30], 1, 8))
    graph.assert_matches_cpu(attend(graph, local_window_size=5, sliding_window_cache=1)[0])


@pytest.mark.parametrize("window", [{}, {"local_window_size": 5, "sliding_window_cache": 1}])
@pytest.mark.parametrize("granularity", ["PER_TENSOR", "PER_CHANNEL"])
@pytest.mark.parametrize(("bits", "dtype"), [(8, np.int8), (4, np.uint8)])
def test_quantized_caches(bits, dtype, granularity, window):
    feeds = [step([total], new, 12, width=32) for total, new in ((9, 9), (10, 1), (12, 2))]
    for feed in feeds:
        feed |= {name: integers((1, KEY_HEADS, 12, 4 * bits), -100, 100, dtype) for name in ("past_k", "past_v")}
    graph = Graph(*feeds)
    scales = uniform((2, 1) if granularity == "PER_TENSOR" else (2, 1, KEY_HEADS, 1, 32), 2, 6) / 2**bits
    attributes = {"k_quant_type": granularity, "v_quant_type": granularity, "kv_cache_bit_width": bits, "do_rotary": 1}
    model = graph.model(*attend(graph, *rotary_caches(8), None, None, None, *scales, **attributes, **window))
    session = Session(model)
    for feed, want in zip(feeds, reference(model, feeds), strict=True):
        got = session.run(None, feed)
        assert_close(got[0], want[0])
        assert_close(*(np.array(each[1:])[..., : feed["total"], :] for each in (got, want)))


def test_a_float8_cache_is_a_float_cache_of_the_rounded_rows():
    feed, scale = step([7], 3, 4), np.array([0.25], np.float32)
    codes = {name: (feed[name] / scale).astype(ml_dtypes.float8_e4m3fn) for name in ("k", "v", "past_k", "past_v")}
    rounded = feed | {name: x.astype(np.float32) * scale for name, x in codes.items()}
    plain, graph = Graph(rounded), Graph(feed | {name: codes[name] for name in ("past_k", "past_v")})
    y, *presents = reference(plain.model(*attend(plain)), [rounded])[0]
    want = [y, *((x / scale).astype(ml_dtypes.float8_e4m3fn) for x in presents)]
    attributes = {"k_quant_type": "PER_TENSOR", "v_quant_type": "PER_TENSOR", "kv_cache_bit_width": 8}
    graph.assert_matches_cpu(*attend(graph, *[None] * 5, scale, scale, **attributes), expect=lambda **_: want)


@pytest.mark.skipif(RUNTIME < (1, 32), reason="the runtime's operator lacks the input")
@pytest.mark.parametrize("window", [{}, {"local_window_size": 4, "sliding_window_cache": 1}])
@pytest.mark.parametrize(("new", "counts", "lengths"), [(6, [6, 2, 0], [6, 11, 7]), (1, [1, 0, 1], [1, 9, 14])])
def test_padded_chunks(new, counts, lengths, window):
    feed = step(lengths, new, 5 if window else 16) | {
        "counts": np.array(counts, np.int32),
        "total": np.array(16, np.int32),
    }
    graph = Graph(feed)
    model = graph.model(*attend(graph, *rotary_caches(8), *[None] * 7, "counts", do_rotary=1, **window))
    session = Session(model)
    got, want = session.run(None, feed), reference(model, [feed])[0]
    for sequence, (count, length) in enumerate(zip(counts, lengths, strict=True)):
        assert_close(got[0][sequence, :count], want[0][sequence, :count])
        assert_close(*(np.array(each[1:])[:, sequence, :, : min(length, 4 if window else 16)] for each in (got, want)))
    for bad in (-1, new + 1):
        with pytest.raises(PROVIDER_ERRORS, match="query_seqlens and seqlens_k disagree"):
            session.run(None, feed | {"counts": np.array([bad, 0, 0], np.int32)})
