"""Equal work gives equal shader text, so neither a model's depth nor new sizes cost pipelines."""

import functools

import numpy as np
import pytest
from layered_models import convolutional, encoder, sentences

from decoders import Decoder
from harness import NEW_DEVICE, Graph, Session, device, normal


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


def test_a_linear_layer_builds_all_its_tiles_when_it_first_needs_a_second():
    graph = Graph(*({"x": normal((rows, 64))} for rows in (3, 5)))
    session = Session(graph.model(graph.op("MatMul", "x", normal((64, 128)))), NEW_DEVICE)
    pipelines = {}
    for rows in (32, 32768, 64, 96, 128, 192, 256, 512, 2048, 8192):
        session.run(None, {"x": normal((rows, 64))})
        pipelines[rows] = session.kernels()[0], session.counts()["pipelines"]
    first, *later = pipelines.values()
    assert len({kernel for kernel, _ in pipelines.values()}) > (2 if device().type == "software" else 1)
    assert len({count for _, count in later}) == 1
    assert first[1] < later[0][1]


def gather_step(graph, step):
    return graph.op("Gather", "x", step, axis=1)


def slice_step(graph, step):
    return graph.op("Squeeze", graph.op("Slice", "x", [step], [step + 1], [1]), [1])


def decayed_step(graph, step):
    return graph.op("Mul", gather_step(graph, step), 0.9**step)


@pytest.mark.parametrize("take", [gather_step, slice_step, decayed_step])
@pytest.mark.parametrize("batches", [(2,), (2, 3, 5)])
def test_the_steps_of_an_unrolled_recurrence_share_pipelines(take, batches):
    def pipelines(steps):
        graph = Graph(*({"x": normal((batch, 64, 8))} for batch in batches))
        weight, states = graph.constant(normal((8, 8), scale=0.3)), [take(graph, 0)]
        for step in range(1, steps):
            states.append(graph.op("Tanh", graph.op("Add", graph.op("MatMul", states[-1], weight), take(graph, step))))
        return graph.assert_matches_cpu(states[-1], options=NEW_DEVICE, atol=1e-4).counts()["pipelines"]

    assert pipelines(60) == pipelines(20) <= 20


@pytest.mark.parametrize("axis", [0, 1])
def test_many_parts_of_free_size_share_pipelines(axis):
    def pipelines(count):
        sizes = [[(1 + (i + run) % 3, 4)[:: -1 if axis else 1] for i in range(count)] for run in range(2)]
        graph = Graph(*({f"x{i}": normal(shape) for i, shape in enumerate(shapes)} for shapes in sizes))
        joined = graph.op("Concat", *graph.feeds[0], axis=axis)
        return graph.assert_matches_cpu(joined, options=NEW_DEVICE).counts()["pipelines"]

    assert pipelines(300) <= 12
