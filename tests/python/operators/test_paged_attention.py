"""PagedAttention, which the CPU provider lacks. The reference attends one token at a time, in float64."""

import ml_dtypes
import numpy as np
import onnxruntime as ort
import pytest

from harness import (
    BFLOAT16,
    CONTRIB,
    HOST_PROVIDER,
    PROVIDER_ERRORS,
    Graph,
    Session,
    assert_close,
    integers,
    normal,
    on_device,
    uniform,
)

HEADS, KEY_HEADS, WIDTH, BLOCK, BLOCKS = 4, 2, 16, 8, 60
INPUTS = ["q", "k", "v", "keys", "values", "starts", "pasts", "table", "cos", "sin", "slots", "sinks",
          "q_norm", "k_norm", "k_scale", "v_scale", "bounds"]  # fmt: skip
# What each sequence had before, and what it brings: steps, a prompt among steps, and prompts beside an idle sequence.
BATCHES = [([5, 0, 70], [1, 1, 1]), ([33, 0, 8, 16], [1, 75, 2, 1]), ([3, 20, 9], [64, 0, 65]), ([7], [2])]


def batch(pasts, counts, dtype=np.float16, key_heads=KEY_HEADS):
    """The sequences' blocks are shuffled, and the table has more room than they need."""
    table, free = np.full((len(pasts), 12), -1, np.int32), iter(np.argsort(normal(BLOCKS)))
    for row, length in zip(table, np.add(pasts, counts), strict=True):
        row[: -(-length // BLOCK)] = [next(free) for _ in range(0, length, BLOCK)]
    feed = {
        name: normal((sum(counts), n * WIDTH), dtype) for name, n in (("q", HEADS), ("k", key_heads), ("v", key_heads))
    }
    feed |= {name: normal((BLOCKS, BLOCK, key_heads, WIDTH), dtype) for name in ("keys", "values")}
    return feed | {
        "starts": np.cumsum([0, *counts], dtype=np.int32),
        "pasts": np.array(pasts, np.int32),
        "table": table,
    }


def rotary(pairs, dtype=np.float16):
    angles = normal((100, pairs), scale=3)
    return {"cos": np.cos(angles).astype(dtype), "sin": np.sin(angles).astype(dtype)}


def turned(x, position, feed, attributes):
    if "cos" not in feed:
        return x
    cos, sin = (feed[name][position].astype(float) for name in ("cos", "sin"))
    pairs = np.arange(2 * len(cos)) + attributes.get("rotary_offset", 0)
    a, b = (pairs[::2], pairs[1::2]) if attributes.get("rotary_interleaved") else np.split(pairs, 2)
    y = x.copy()
    y[:, a], y[:, b] = x[:, a] * cos - x[:, b] * sin, x[:, b] * cos + x[:, a] * sin
    return y


def stored(x, dtype, scale):
    if scale is None:
        return x.astype(dtype)
    steps = x / scale.reshape(-1, scale.shape[-1])
    if dtype == np.uint8:
        codes = (np.clip(np.rint(steps), -8, 7) + 8).astype(np.uint8)
        return codes[:, ::2] | codes[:, 1::2] << 4
    return (np.clip(np.rint(steps), -128, 127) if dtype == np.int8 else np.clip(steps, -448, 448)).astype(dtype)


def real(rows, scale):
    if rows.dtype == np.uint8:
        rows = np.stack([rows & 15, rows >> 4], -1).reshape(*rows.shape[:-1], -1) - 8.0
    return rows.astype(float) * (1 if scale is None else scale.reshape(-1, scale.shape[-1]))


def expected(feed, attributes):
    rows = {name: feed[name].astype(float).reshape(len(feed["q"]), -1, WIDTH) for name in "qkv" if name in feed}
    for name in "qk" if "q_norm" in feed else "":
        rows[name] *= feed[f"{name}_norm"].astype(float) / np.sqrt((rows[name] ** 2).mean(2, keepdims=True) + 1e-6)
    caches = {
        name[0]: feed[name].reshape(-1, *feed[name].shape[2:]).copy() for name in ("keys", "values") if name in feed
    }
    counts = np.diff(feed["starts"])
    tokens = [(s, past + i) for s, past in enumerate(feed["pasts"]) for i in range(counts[s])]
    slots = feed["table"].repeat(BLOCK, 1) * BLOCK + np.arange(feed["table"].shape[1] * BLOCK) % BLOCK
    for token, (sequence, position) in enumerate(tokens):
        for name in "qk":
            rows[name][token] = turned(rows[name][token], position, feed, attributes)
        slot = feed["slots"][token] if "slots" in feed else slots[sequence, position]
        for name, cache in caches.items() if slot >= 0 else ():
            cache[slot] = stored(rows[name][token], cache.dtype, feed.get(f"{name}_scale"))

    keys = real(caches["k"], feed.get("k_scale"))
    values = real(caches["v"], feed.get("v_scale")) if "v" in caches else keys[..., : attributes["v_head_size"]]
    keys, values = (x.repeat(HEADS // x.shape[1], 1) for x in (keys, values))
    results = []
    for query, (sequence, position) in zip(rows["q"], tokens, strict=True):
        end = position + 1 if attributes.get("is_causal", 1) else feed["pasts"][sequence] + counts[sequence]
        seen = slots[sequence, max(position + 1 - attributes.get("local_window_size", 1000), 0) : end]
        seen = seen[seen >= 0]
        scores = np.einsum("hf,khf->hk", query, keys[seen]) * attributes.get("scale", WIDTH**-0.5)
        weights = np.exp(np.tanh(scores / cap) * cap if (cap := attributes.get("softcap")) else scores)
        total = weights.sum(1) + (np.exp(feed["sinks"].astype(float)) if "sinks" in feed else 1e-300)
        results.append(np.einsum("hk,khf->hf", weights / total[:, None], values[seen]).ravel())
    return [
        np.array(results).astype(feed["q"].dtype),
        *(cache.reshape(feed["keys"].shape) for cache in caches.values()),
    ]


def attend(graph, **attributes):
    given = graph.feeds[0]
    attributes |= {"num_heads": HEADS, "kv_num_heads": given["keys"].shape[2], "do_rotary": int("cos" in given)}
    names = [name if name in given else None for name in INPUTS]
    while names[-1] is None:
        names.pop()
    return graph.multi("PagedAttention", 2 + ("values" in given), *names, domain=CONTRIB, **attributes)


def check(feeds, options=None, **attributes):
    graph = Graph(*feeds)
    return graph.assert_matches_cpu(
        *attend(graph, **attributes), expect=lambda **feed: expected(feed, attributes), options=options
    )


@pytest.mark.parametrize(("dtype", "debug"), [(np.float16, ""), (np.float16, "no_subgroups"), (BFLOAT16, "")])
def test_steps_and_prompts(dtype, debug):
    session = check([batch(*each, dtype) | rotary(8, dtype) for each in BATCHES], {"debug": debug})
    assert session.counts()["compiles"] == 2


@pytest.mark.parametrize("is_causal", [0, 1])
def test_a_window_a_cap_sinks_and_norms(is_causal):
    more = {"sinks": normal(HEADS, np.float16), "bounds": np.zeros(2, np.int32)}
    more |= {name: uniform(WIDTH, 0.5, 1.5, np.float16) for name in ("q_norm", "k_norm")}
    attributes = {
        "local_window_size": 11,
        "softcap": 3.0,
        "scale": 0.3,
        "rotary_interleaved": 1,
        "is_causal": is_causal,
    }
    check([batch(*each) | rotary(4) | more for each in BATCHES], **attributes)


def test_packed_heads():
    feed = batch(*BATCHES[1])
    graph = Graph(
        {name: x for name, x in feed.items() if name not in ("k", "v")}
        | {"q": np.hstack([feed[name] for name in "qkv"])}
    )
    graph.assert_matches_cpu(*attend(graph), expect=lambda **_: expected(feed, {}))


def test_unmapped_blocks_and_dropped_slots():
    feeds = [batch(*each) for each in BATCHES[:2]]
    for feed in feeds:
        feed["table"][:, 0] = -1
        feed["table"][:, -1] = 10**6  # Beyond every sequence, so it is not looked at.
    check(feeds)
    for feed in feeds:
        slots = np.argsort(normal(BLOCKS * BLOCK))[: len(feed["q"])].astype(np.int32)
        feed["slots"] = np.where(np.arange(len(slots)) % 3 == 1, -1, slots)
    check(feeds)


def test_a_latent_cache():
    feeds = [batch(*each, key_heads=1) | rotary(4) for each in BATCHES[:2]]
    feeds = [{name: x for name, x in feed.items() if name not in ("v", "values")} for feed in feeds]
    check(feeds, kv_cache_layout="LATENT", v_head_size=8, rotary_offset=8, scale=0.2)


@pytest.mark.parametrize("granularity", ["PER_TENSOR", "PER_CHANNEL"])
@pytest.mark.parametrize(
    ("name", "dtype"), [("int8", np.int8), ("int4", np.uint8), ("float8e4m3fn", ml_dtypes.float8_e4m3fn)]
)
def test_quantized_caches(name, dtype, granularity):
    """The scales are powers of two, so that a tie rounds the same way in any precision."""
    feeds = [batch(*each) for each in BATCHES[:2]]
    for feed in feeds:
        for cache in ("keys", "values"):
            shape = 1 if granularity == "PER_TENSOR" else (KEY_HEADS, 1, WIDTH)
            scale = feed[f"{cache[0]}_scale"] = np.float32(2) ** -integers(shape, 1, 7, np.float32)
            feed[cache] = np.array(
                [[stored(row.astype(float), dtype, scale) for row in block] for block in feed[cache]]
            )
    check(feeds, k_quant_type=granularity, v_quant_type=granularity, k_cache_dtype=name, v_cache_dtype=name)


@pytest.mark.parametrize("where", ["device", "host", "mirrored host"])
def test_caches_that_are_updated_in_place(where):
    feeds = [batch(*each) for each in (*BATCHES, BATCHES[0])]
    feeds[2]["table"][:] = -1
    graph = Graph(*feeds)
    outputs = attend(graph)
    settings = {} if where == "device" else {"provider": HOST_PROVIDER}
    session = Session(graph.model(*outputs), {"mirror_caches": where == "mirrored host"}, **settings)
    held = {name: feeds[0][name] for name in ("keys", "values")}
    place = on_device if where == "device" else ort.OrtValue.ortvalue_from_numpy
    caches = {name: place(x.copy()) for name, x in held.items()}
    for feed in feeds:
        binding = session.io_binding()
        for name, x in feed.items():
            binding.bind_ortvalue_input(name, caches.get(name) or ort.OrtValue.ortvalue_from_numpy(x))
        binding.bind_output(outputs[0])
        for name, cache in zip(outputs[1:], caches.values(), strict=True):
            binding.bind_ortvalue_output(name, cache)
        session.run_with_iobinding(binding)
        want = expected(feed | held, {})
        for pair in zip(binding.get_outputs(), want, strict=True):
            assert_close(pair[0].numpy(), pair[1])
        held = dict(zip(held, want[1:], strict=True))
    assert session.kernels().count("append/in-place" if where == "device" else "append/journaled") == 2


@pytest.mark.parametrize("sizes", BATCHES[:2])
@pytest.mark.parametrize(
    ("name", "place", "values", "message"),
    [
        ("starts", 0, (1, -1), "cumulative_sequence_length must rise"),
        ("starts", -1, (2, 500, -(2**31)), "cumulative_sequence_length must rise"),
        ("starts", 1, (2**31 - 1, -7), "cumulative_sequence_length must rise"),
        ("pasts", 0, (-1, 96, 2**31 - 1), "past_seqlens is negative, or gives a length beyond"),
        ("table", (0, 0), (-2, BLOCKS, 2**31 - 1), "block_table names a block"),
        ("slots", 1, (-2, BLOCKS * BLOCK), "slot_mapping names a slot"),
    ],
)
def test_bad_lengths_and_places(sizes, name, place, values, message):
    feed = batch(*sizes) | ({"slots": np.arange(sum(sizes[1]), dtype=np.int32)} if name == "slots" else {})
    graph = Graph(feed)
    session = Session(graph.model(*attend(graph)))
    for value in values:
        bad = feed[name].copy()
        bad[place] = value
        with pytest.raises(PROVIDER_ERRORS, match=message):
            session.run(None, feed | {name: bad})
    assert_close(session.run(None, feed)[0], expected(feed, {})[0])
