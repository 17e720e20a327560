"""Whole decoders: what a token costs, and that caches stay right wherever they lie."""

import numpy as np
import onnxruntime as ort
import pytest

from decoders import Decoder
from harness import (
    FUSED,
    HOST_PROVIDER,
    PROVIDER_ERRORS,
    Graph,
    Session,
    assert_close,
    integers,
    normal,
    on_device,
    reference,
)

CAPACITY = 160


class Generator:
    """Feeds tokens to a session that has each cache as both past and present."""

    def __init__(self, decoder, session, *, on_host=False, batch=1):
        self.decoder, self.session, self.batch = decoder, session, batch
        self.arrays = decoder.empty_caches(CAPACITY, batch)
        place = ort.OrtValue.ortvalue_from_numpy if on_host else on_device
        self.caches = {name: place(array) for name, array in self.arrays.items()}
        self.tokens = np.zeros((batch, 0), np.int64)

    def feed(self, count, mask=None):
        """Returns the logits of `count` more tokens."""
        new = integers((self.batch, count), 0, self.decoder.vocabulary)
        self.tokens = np.concatenate([self.tokens, new], 1)
        binding = self.session.io_binding()
        binding.bind_cpu_input("input_ids", new)
        binding.bind_cpu_input("attention_mask", np.ones_like(self.tokens) if mask is None else mask)
        logits, *presents = self.session.get_outputs()
        binding.bind_output(logits.name)
        for (name, cache), present in zip(self.caches.items(), presents, strict=True):
            binding.bind_ortvalue_input(name, cache)
            binding.bind_ortvalue_output(present.name, cache)
        self.session.run_with_iobinding(binding)
        return binding.get_outputs()[0].numpy()

    def expected(self, tokens=None):
        """The CPU provider's outputs for all the tokens as one prompt."""
        tokens = self.tokens if tokens is None else tokens
        feed = {"input_ids": tokens, "attention_mask": np.ones_like(tokens)} | self.decoder.empty_caches(0, len(tokens))
        return reference(self.decoder.model(), [feed])[0]

    def check(self, count):
        assert_close(self.feed(count), self.expected()[0][:, -count:])


def test_a_token_costs_one_submission_and_nothing_else(request):
    decoder = Decoder()
    session = Session(decoder.model(), FUSED)
    generator = Generator(decoder, session)
    generator.check(9)
    generator.check(1)
    before = session.counts()
    for _ in range(3):
        generator.check(1)
    assert session.counts() == before | {"runs": before["runs"] + 3, "submissions": before["submissions"] + 3}

    dispatches = session.dispatches()
    appends = [dispatch for dispatch in dispatches if dispatch["kernel"] == "append/in-place"]
    assert len(appends) == 2 * decoder.layers
    # Four products, the attention and its merge; then the mask's sum, the embedding and the logits.
    # Subgroups of four get the portable attention, which has no merge.
    in_layer = 5 if request.config.getoption("--lanes") == 4 else 6
    assert len(dispatches) - len(appends) == in_layer * decoder.layers + 3
    for cache, present in zip(generator.caches.values(), generator.expected()[1:], strict=True):
        assert_close(cache.numpy()[:, :, :13], present)
        assert not cache.numpy()[:, :, 13:].any()


@pytest.mark.parametrize("quantized", [False, True])
def test_weights_are_on_the_device_once_with_tied_embeddings(quantized):
    decoder = Decoder(layers=1, vocabulary=4096, quantized=quantized)
    model = decoder.model()
    session = Session(model)
    Generator(decoder, session).check(1)
    assert session.report()["memory"]["weights"] <= sum(len(weight.raw_data) for weight in model.graph.initializer)


@pytest.mark.parametrize("quantized", [False, True])
def test_float16_logits_stay_near_float32s(quantized):
    decoder = Decoder(layers=1, dtype=np.float16, quantized=quantized, last_logits=True)
    generator = Generator(decoder, Session(decoder.model()))
    for count in (20, 1):
        logits = generator.feed(count).astype(np.float32)
        want = generator.expected()[0].astype(np.float32)
        # Some ten roundings to float16, each of 2 ** -11, lie between the tokens and the logits.
        assert np.linalg.norm(logits - want) < 10 * 2**-11 * np.linalg.norm(want)


@pytest.mark.parametrize("mirror", [False, True])
def test_host_caches_survive_rewinds_second_turns_rivals_and_reuse(mirror):
    decoder = Decoder(layers=1)
    session = Session(decoder.model(), {"mirror_caches": mirror}, provider=HOST_PROVIDER)
    first, second = (Generator(decoder, session, on_host=True) for _ in range(2))
    for generator, count in [(first, 6), (second, 6), (first, 1), (second, 1), (first, 6), (first, 1)]:
        generator.check(count)
    first.tokens = first.tokens[:, :4]
    first.check(1)
    second.check(1)
    for name, array in first.arrays.items():
        array[:] = second.arrays[name]
    first.tokens = second.tokens
    first.check(1)
    for array, present in zip(first.arrays.values(), first.expected()[1:], strict=True):
        assert_close(array[:, :, : present.shape[2]], present)


@pytest.mark.parametrize("mirror", [False, True])
def test_only_a_mirror_is_not_uploaded_again(mirror):
    decoder = Decoder(layers=1)
    generator = Generator(
        decoder, Session(decoder.model(), {"mirror_caches": mirror}, provider=HOST_PROVIDER), on_host=True
    )
    generator.feed(1)
    generator.feed(1)
    for array in generator.arrays.values():
        array[:, :, 0] = np.nan
    assert np.isfinite(generator.feed(1)).all() == mirror


@pytest.mark.parametrize("on_host", [False, True])
def test_a_ragged_batch(on_host):
    decoder = Decoder(layers=1)
    settings = {"provider": HOST_PROVIDER, "options": {"mirror_caches": True}} if on_host else {}
    generator = Generator(decoder, Session(decoder.model(), **settings), on_host=on_host, batch=2)
    mask = np.array([[1] * 8, [1, 1, 1, 0, 0, 0, 1, 1]])
    generator.feed(6, mask[:, :6])
    generator.feed(1, mask[:, :7])
    for logits, tokens, kept in zip(generator.feed(1, mask), generator.tokens, mask, strict=True):
        assert_close(logits, generator.expected(tokens[None, kept == 1])[0][0, -1:])


def test_going_past_the_cache_is_an_error():
    decoder = Decoder(layers=1)
    generator = Generator(decoder, Session(decoder.model()))
    with pytest.raises(PROVIDER_ERRORS, match="seqlens_k gives a length beyond the cache"):
        generator.feed(1, np.full((1, 2), CAPACITY))


def test_a_cache_that_is_read_after_its_update_is_copied_first():
    feed = {"cache": normal((1, 6, 4)), "new": normal((1, 2, 4)), "at": np.array([3])}
    graph = Graph(feed, opset=24)
    present = graph.op("TensorScatter", "cache", "new", "at")
    change = graph.op("Sub", present, "cache")
    session, cache = Session(graph.model(present, change)), on_device(feed["cache"])
    binding = session.io_binding()
    for name in "new", "at":
        binding.bind_cpu_input(name, feed[name])
    binding.bind_ortvalue_input("cache", cache)
    binding.bind_output(change)
    binding.bind_ortvalue_output(present, cache)
    session.run_with_iobinding(binding)
    want = feed["cache"].copy()
    want[:, 3:5] = feed["new"]
    assert_close(cache.numpy(), want)
    assert_close(binding.get_outputs()[0].numpy(), want - feed["cache"])


def test_a_cache_that_grows_by_concat_compiles_once():
    graph = Graph(*({"x": normal((1, 2, 1, 16)), "past": normal((1, 2, n, 16))} for n in (3, 4, 5, 200)))
    keys = graph.op("Concat", "past", "x", axis=2)
    scores = graph.op("MatMul", "x", graph.op("Transpose", keys, perm=[0, 1, 3, 2]))
    session = graph.assert_matches_cpu(graph.op("MatMul", graph.op("Softmax", scores), keys), keys)
    assert session.counts()["compiles"] == 1


@pytest.mark.parametrize(("names", "is_kept"), [(" other , cross_", True), ("Cross_", False), ("", False)])
def test_a_mirrored_input_travels_only_when_it_changes(names, is_kept):
    feed = {"cross_0": normal((61, 100)), "x": normal((61, 100))}
    graph = Graph(feed)
    session = Session(graph.model(graph.op("Add", "cross_0", "x")), {"mirror_inputs": names}, provider=HOST_PROVIDER)
    for change in (0, 1, 0):
        feed["cross_0"] += change
        feed["x"][0, 50] += 1
        assert_close(session.run(None, feed)[0], feed["cross_0"] + feed["x"])
    feed["cross_0"][0, 50] = np.nan  # This breaks the promise, between two pieces of the sample.
    assert np.isfinite(session.run(None, feed)[0]).all() == is_kept
    assert not np.isfinite(session.run(None, feed | {"cross_0": feed["cross_0"].copy()})[0]).all()
