"""`RunOptions.terminate` ends a run at its next submission."""

import threading

import onnxruntime as ort
import pytest

from harness import PROVIDER_ERRORS, Graph, Session, assert_close, both_providers, normal, reference

STEPS = 150


def long_recording(graph):
    y, weight = "x", graph.constant(normal((64, 64), scale=0.1))
    for _ in range(STEPS):
        y = graph.op("Tanh", graph.op("MatMul", y, weight))
    return y


def many_segments(graph):
    """Each shape depends on data, and so on a wait."""
    y = "x"
    for _ in range(STEPS):
        y = graph.op("Compress", y, graph.op("Less", graph.op("ReduceMax", y, [1], keepdims=0), 99.0), axis=0)
    return y


@both_providers
@pytest.mark.parametrize("build", [long_recording, many_segments])
def test_a_run_under_way_ends_and_the_session_goes_on(build, provider):
    graph = Graph({"x": normal((16, 64))})
    model, feed = graph.model(build(graph)), graph.feeds[0]
    session, options = Session(model, {"debug": "short_submissions"}, provider=provider), ort.RunOptions()
    session.run(None, feed, options)

    def submissions(delay):
        """Of a run whose flag is set after this many seconds, if it then ended early."""
        before, options.terminate = session.counts()["submissions"], False
        timer = threading.Timer(delay, setattr, [options, "terminate", True])
        timer.start()
        try:
            session.run(None, feed, options)
        except PROVIDER_ERRORS as error:
            assert "terminate flag" in str(error)
        timer.cancel()
        timer.join()
        options.terminate = False
        session.run(None, feed, options)  # The report is written only now.
        return session.counts()["submissions"] - before

    two_runs = submissions(600)
    # Wherever the device's speed puts the middle of a run, some delay meets it.
    assert any(0.55 < submissions(1e-4 * 1.5**n) / two_runs < 0.95 for n in range(30))
    assert_close(session.run(None, feed)[0], reference(model, [feed])[0][0], atol=1e-3)
