"""Runs from many threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from robustness_models import device_memory, pipeline_model

from harness import PROVIDER_ERRORS, Session, assert_close, both_providers, normal, reference


@both_providers
def test_new_shapes_errors_and_sessions_at_once(provider):
    _, model = pipeline_model()
    feeds = [{"x": normal((rows, 24)), "picks": np.array([0, rows - 1])} for rows in range(2, 26)]
    wanted = reference(model, feeds)
    before = device_memory()["device_used"]
    shared = [Session(model, provider=provider)]

    def work(thread):
        session = shared[0]
        for step in range(24):
            if thread % 2 and step % 6 == 0:
                session = Session(model, {"memory_limit": 1 << 20} if step % 12 else {}, provider=provider)
            index = (7 * step + 3 * thread) % len(feeds)
            if (step + thread) % 5 == 0:
                with pytest.raises(PROVIDER_ERRORS, match="pick"):
                    session.run(None, {**feeds[index], "picks": np.array([0, 99])})
            for got, want in zip(session.run(None, feeds[index]), wanted[index], strict=True):
                assert_close(got, want)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    shared.clear()
    assert device_memory()["device_used"] <= before


def test_the_same_input_gives_the_same_bits():
    graph, model = pipeline_model()
    sessions = [Session(model), Session(model)]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda session: session.run(None, graph.feeds[1]), sessions * 8)
    assert len({tuple(output.tobytes() for output in result) for result in results}) == 1
