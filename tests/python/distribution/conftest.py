"""A small model in the working folder, for the tests that use the product as a user would."""

import numpy as np
import onnx
import pytest

from harness import Graph, normal


@pytest.fixture
def model(tmp_path, monkeypatch):
    """Writes model.onnx, from `x` of [batch, 4] to `y` of [batch, 3], and returns the function that it computes."""
    monkeypatch.chdir(tmp_path)
    weight = normal((4, 3))
    graph = Graph()
    written = graph.model(graph.op("Abs", graph.op("MatMul", graph.input("x", np.float32, ["batch", 4]), weight)))
    written.graph.node[-1].output[0] = written.graph.output[0].name = "y"
    onnx.save(written, "model.onnx")
    return lambda x: np.abs(x @ weight)
