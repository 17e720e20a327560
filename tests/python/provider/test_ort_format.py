"""Models in the runtime's own format, between whose nodes it puts no copies."""

import numpy as np
import onnxruntime as ort
import pytest
from onnx import TensorProto
from provider_models import on_cpu

from harness import Graph, Session, assert_close, both_providers, normal, on_device, reference


def fused_on_saving(graph):
    """Saving turns Gemm and Relu into one node, which is declined."""
    y = graph.op("Relu", graph.op("Gemm", graph.op("Abs", "x"), normal((64, 64)), normal(64)))
    return y, graph.op("Cast", graph.op("Cast", graph.op("Neg", "x"), to=TensorProto.STRING), to=TensorProto.FLOAT)


def alternating(graph):
    return [graph.op("Tanh", on_cpu(graph, graph.op("Neg", on_cpu(graph, "x"))))]


def shared_input_and_weight(graph):
    weight = graph.constant(normal((1, 64)))
    return graph.op("Add", "x", weight), on_cpu(graph, "x"), graph.op("Cast", weight, to=TensorProto.STRING)


def in_a_branch(graph):
    x = graph.op("Abs", "x")
    flag = graph.op("Greater", graph.op("Size", x), 128)
    return graph.branch(flag, lambda g: [g.op("Neg", on_cpu(g, x))], lambda g: [g.op("Sqrt", x)])


def whole(graph):
    return [graph.op("Tanh", graph.op("MatMul", "x", normal((64, 8), scale=0.1)))]


def saved(build, folder):
    graph = Graph(*({"x": normal((rows, 64))} for rows in (2, 5, 2)), opset=18)
    model, settings = graph.model(*build(graph)), ort.SessionOptions()
    settings.optimized_model_filepath = str(folder / "model.ort")
    settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    ort.InferenceSession(model.SerializeToString(), settings, providers=["CPUExecutionProvider"])
    return folder / "model.ort", zip(graph.feeds, reference(model, graph.feeds), strict=True)


@both_providers
@pytest.mark.parametrize("as_bytes", [False, True])
@pytest.mark.parametrize("build", [fused_on_saving, alternating, shared_input_and_weight, in_a_branch, whole])
def test_results(build, as_bytes, provider, tmp_path):
    path, runs = saved(build, tmp_path)
    session = Session(path.read_bytes() if as_bytes else path, provider=provider, fallback=build is not whole)
    for feed, wanted in runs:
        for got, want in zip(session.run(None, feed), wanted, strict=True):
            assert_close(got, want)
        assert session.dispatches()


def test_a_whole_model_takes_device_tensors(tmp_path):
    path, [(feed, [want]), *_] = saved(whole, tmp_path)
    session, y = Session(path), on_device(np.zeros_like(want))
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", on_device(feed["x"]))
    binding.bind_ortvalue_output(session.get_outputs()[0].name, y)
    session.run_with_iobinding(binding)
    assert_close(binding.copy_outputs_to_cpu()[0], want)
