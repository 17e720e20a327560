"""Equal work gives equal shader text, so neither a model's depth nor new sizes cost pipelines."""

import functools

import numpy as np
import pytest
from layered_models import convolutional, encoder, sentences

from decoders import Decoder
from harness import Session, normal

# Opens the device anew, so that it has no pipelines. The fault never comes.
NEW_DEVICE = {"debug": "fault=loss:1000000"}


def decoder(layers, new):
    shape = Decoder(layers=layers, dtype=np.float16)
    feed = {"input_ids": np.ones((1, new), np.int64), "attention_mask": np.ones((1, 3 + new), np.int64)}
    return shape.model(), feed | shape.empty_caches(3)


@pytest.mark.parametrize(
    "build",
    [
        functools.partial(decoder, new=1),
        functools.partial(decoder, new=9),
        lambda layers: (encoder(layers), sentences(3, 7)),
        lambda layers: (convolutional(layers), {"x": normal((2, 8, 30, 33))}),
    ],
    ids=["decoder-step", "decoder-prompt", "encoder", "convolutional"],
)
def test_more_layers_need_no_more_pipelines(build):
    def pipelines(layers):
        model, feed = build(layers)
        session = Session(model, NEW_DEVICE)
        session.run(None, feed)
        assert len(session.dispatches()) > layers
        return session.counts()["pipelines"]

    assert pipelines(12) == pipelines(2) > 0


def test_batches_of_random_size_need_few_pipelines(request):
    """The full range of an embedding service takes a software driver minutes, so it waits for --models."""
    most_sentences, most_tokens = (32, 256) if request.config.getoption("--models") else (8, 40)
    session, random = Session(encoder(1, width=16), NEW_DEVICE), np.random.default_rng(0)

    def pipelines_after(batches):
        for _ in range(batches):
            session.run(None, sentences(random.integers(1, most_sentences + 1), random.integers(4, most_tokens + 1)))
        return session.counts()["pipelines"]

    warm = pipelines_after(20)
    assert pipelines_after(200) - warm <= 5
