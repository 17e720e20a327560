"""Small models that the tests of the provider's boundary share."""

import numpy as np

from harness import Graph


def negation(shape=("n",)):
    graph = Graph()
    return graph.model(graph.op("Neg", graph.input("x", np.float32, shape)))


def on_cpu(graph, value, name=None):
    """Adds a float32 node that the provider never claims."""
    return graph.op("Scaler", value, scale=[2.0], offset=[1.0], domain="ai.onnx.ml", name=name)


def only_cpu():
    graph = Graph()
    return graph.model(on_cpu(graph, graph.input("x", np.float32, ["n"]), "lonely"))


def partition_sizes(session):
    return sorted(subgraph["nodes"] for subgraph in session.report()["subgraphs"])


def declined_ops(session):
    return sorted(node["op"] for node in session.report()["declined"])
