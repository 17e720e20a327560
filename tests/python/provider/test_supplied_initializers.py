"""Weights that the caller puts in the place of the model's."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from provider_models import on_cpu

from harness import PROVIDER, PROVIDER_ERRORS, Graph, Session, assert_close, both_providers, normal


def supplying(**arrays):
    return {"supplied": {name: ort.OrtValue.ortvalue_from_numpy(array) for name, array in arrays.items()}}


def product(width=8):
    graph = Graph({"x": normal((2, width))})
    name = graph.constant(normal((width, width)))
    return graph, name, graph.op("MatMul", "x", name)


@both_providers
@pytest.mark.parametrize("width", [2, 80])
@pytest.mark.parametrize("external", [False, True])
def test_it_replaces_the_models(provider, width, external, tmp_path):
    graph, name, y = product(width)
    onnx.save(graph.model(y), tmp_path / "model.onnx", save_as_external_data=external, size_threshold=0)
    weight = normal((width, width))
    session = Session(tmp_path / "model.onnx", provider=provider, **supplying(**{name: weight}))
    assert_close(session.run(None, graph.feeds[0])[0], graph.feeds[0]["x"] @ weight)


def test_others_stay_and_unknown_names_do_no_harm():
    graph, name, y = product()
    bias, weight = normal(8), normal((8, 8))
    session = Session(graph.model(graph.op("Sub", y, bias)), **supplying(**{name: weight, "absent": normal(3)}))
    assert_close(session.run(None, graph.feeds[0])[0], graph.feeds[0]["x"] @ weight - bias)


def test_in_a_branch_and_beside_a_cpu_node():
    graph, name, _ = product()
    graph.input("flag", bool, [])
    [y] = graph.branch("flag", lambda g: [g.op("MatMul", "x", name)], lambda g: [g.op("Neg", "x")])
    weight = normal((8, 8))
    session = Session(graph.model(y, on_cpu(graph, name)), fallback=True, optimize=False, **supplying(**{name: weight}))
    got = session.run(None, graph.feeds[0] | {"flag": np.array(True)})
    assert_close(got[0], graph.feeds[0]["x"] @ weight)
    assert_close(got[1], (weight - 1) * 2)


@pytest.mark.parametrize("wrong", [lambda: normal((8, 4)), lambda: normal((8, 8), np.float16)], ids=["shape", "type"])
def test_one_that_does_not_fit_is_refused(wrong):
    graph, name, y = product()
    with pytest.raises(PROVIDER_ERRORS, match=f"'{name}'.*add_initializer"):
        Session(graph.model(y), **supplying(**{name: wrong()}))


def test_external_initializers(tmp_path):
    graph, name, y = product(80)
    onnx.save(graph.model(y), tmp_path / "model.onnx", save_as_external_data=True)
    weight, settings = normal((80, 80)), ort.SessionOptions()
    value = ort.OrtValue.ortvalue_from_numpy(weight)
    settings.add_external_initializers([name], [value])
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    session = ort.InferenceSession(tmp_path / "model.onnx", settings, providers=[PROVIDER])
    assert_close(session.run(None, graph.feeds[0])[0], graph.feeds[0]["x"] @ weight)
