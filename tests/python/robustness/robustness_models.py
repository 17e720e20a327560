"""Models and measurements that the robustness tests share."""

import gc

import numpy as np

from harness import Graph, Session, normal
from processes import run_script

MIB = 1 << 20


def pipeline_model():
    """Weights, scratch memory, a shape that depends on data, and a checked index. Gives the graph and its model."""
    graph = Graph(*({"x": normal((rows, 24)), "picks": [0, rows - 1]} for rows in (5, 9)))
    hidden = graph.op("Relu", graph.op("MatMul", "x", normal((24, 16), scale=0.2)))
    picked = graph.op("Gather", graph.op("Softmax", hidden), "picks", name="pick")
    positive = graph.op("Greater", graph.op("ReduceSum", "x", [1], keepdims=0), 0.0)
    return graph, graph.model(picked, graph.op("Compress", hidden, positive, axis=0))


def outer_product(then=lambda graph, value: value):
    """Without fusion, n inputs need 4 KiB of scratch memory each, and little else."""
    graph = Graph()
    table = graph.op("Mul", graph.input("x", np.float32, ["n", 1]), np.ones(1024, np.float32), name="spread")
    return graph.model(graph.op("ReduceMax", then(graph, table), [1]))


def run_fresh(script, **variables):
    return run_script(f"import onnxruntime_ep_vulkan as vulkan\n{script}", **variables)


def device_memory():
    """The whole device's figures, once everything that is no longer referenced is gone."""
    gc.collect()
    graph = Graph()
    return Session(graph.model(graph.op("Neg", graph.input("x", np.float32, ["n"])))).report()["memory"]
