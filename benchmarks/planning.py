"""Times loading and the first run of very long and very wide graphs, to show that planning grows linearly.

./dev python -m benchmarks.planning [--nodes 2000 20000] [GRAPH ...]
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

import onnxruntime_ep_vulkan as vulkan

SHAPE = (1, 8, 8, 8)


class Builder:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self._random = np.random.RandomState(0)

    def op(self, op_type: str, *inputs: str, **attributes: int | list[int]) -> str:
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [name], name, None, None, None, **attributes))
        return name

    def weight(self, *shape: int) -> str:
        return self._constant(self._random.normal(0, 0.02, shape).astype(np.float32))

    def integers(self, *values: int) -> str:
        return self._constant(np.array(values, np.int64))

    def _constant(self, value: np.ndarray) -> str:
        name = f"w{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(value, name))
        return name


def elementwise(graph: Builder, x: str) -> str:
    return graph.op("Tanh", graph.op("Add", x, "x"))


def residual(graph: Builder, x: str) -> str:
    hidden = graph.op("LayerNormalization", x, graph.weight(8))
    hidden = graph.op("Relu", graph.op("MatMul", hidden, graph.weight(8, 16)))
    return graph.op("Add", x, graph.op("MatMul", hidden, graph.weight(16, 8)))


def views(graph: Builder, x: str) -> str:
    turned = graph.op("Transpose", x, perm=[0, 1, 3, 2])
    return graph.op("Reshape", graph.op("Flatten", turned, axis=2), graph.op("Shape", "x"))


def transposes(graph: Builder, x: str) -> str:
    """The whole chain becomes one view."""
    return graph.op("Transpose", x, perm=[0, 1, 3, 2])


def wide(graph: Builder, x: str) -> str:
    """Every branch reads the input."""
    return graph.op("Add", x, graph.op("MatMul", "x", graph.weight(8, 8)))


def convolutions(graph: Builder, x: str) -> str:
    """Each layer's height is a function of the last one's, which never simplifies."""
    smaller = graph.op("Conv", x, graph.weight(8, 8, 3, 3), pads=[1, 1, 1, 1], strides=[2, 1])
    return graph.op("Add", graph.op("Pad", smaller, graph.integers(0, 0, 2, 0, 0, 0, 2, 0)), graph.weight(8))


def sizes(graph: Builder, x: str) -> str:
    """One long computation on the host, of which each link gives a shape."""
    shape = graph.op("Mod", graph.op("Add", graph.op("Shape", x), graph.integers(0, 0, 3, 0)), graph.integers(9))
    ones = graph.op("ConstantOfShape", graph.op("Max", shape, graph.integers(1)))
    return graph.op("Add", ones, graph.op("ReduceMax", x))


Layer = Callable[[Builder, str], str]
GRAPHS: dict[str, Layer] = {
    f.__name__: f for f in (elementwise, residual, views, transposes, wide, convolutions, sizes)
}


def build(layer: Layer, nodes: int) -> onnx.ModelProto:
    """Repeats the layer on an input `x` of `SHAPE`, whose batch and height are symbolic."""
    graph, x = Builder(), "x"
    while len(graph.nodes) < nodes:
        x = layer(graph, x)
    inputs = [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["batch", 8, "height", 8])]
    body = helper.make_graph(graph.nodes, "graph", inputs, [helper.make_empty_tensor_value_info(x)], graph.weights)
    return helper.make_model(body, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def measure(model: bytes, provider: str) -> tuple[float, float]:
    """Seconds of this thread's processor time, which leaves out a software driver's work: load, and first run."""
    settings = ort.SessionOptions()
    settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    start = time.thread_time()
    session = ort.InferenceSession(model, settings, providers=[provider], enable_fallback=0)
    loaded = time.thread_time()
    session.run(None, {"x": np.ones(SHAPE, np.float32)})
    return loaded - start, time.thread_time() - loaded


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=list(GRAPHS))
    parser.add_argument("--nodes", nargs="+", type=int, default=[2000, 20000])
    arguments = parser.parse_args()
    vulkan.register()
    for name in arguments.graphs:
        measure(build(GRAPHS[name], 200).SerializeToString(), vulkan.get_ep_name())  # Builds the shaders.
        for nodes in arguments.nodes:
            load, first = measure(build(GRAPHS[name], nodes).SerializeToString(), vulkan.get_ep_name())
            print(f"{name:14}{nodes:7} nodes   load {load:6.2f} s   first run {first:6.2f} s", flush=True)


if __name__ == "__main__":
    main()
