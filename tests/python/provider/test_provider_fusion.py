"""The `fusion` option, read from the report. `basic` is DirectML's table for compute-only devices."""

import os

import numpy as np
import pytest

from harness import Graph, device, normal, uniform

SHAPE = (2, 4, 5, 5)
PRODUCERS = {
    "Conv": lambda g: g.op("Conv", "x", normal((4, 4, 3, 3), scale=0.2), normal(4)),
    "ConvTranspose": lambda g: g.op("ConvTranspose", "x", normal((4, 4, 3, 3), scale=0.2), normal(4), strides=[2, 2]),
    "Gemm": lambda g: g.op("Gemm", "m", normal((6, 7)), normal(7), alpha=0.5),
    "MatMul": lambda g: g.op("MatMul", "x", normal((5, 7))),
    "Add": lambda g: g.op("Add", "x", "y"),
    "Sum": lambda g: g.op("Sum", "x", "y"),
    "Sum of three": lambda g: g.op("Sum", "x", "y", normal(5)),
    "Mul": lambda g: g.op("Mul", "x", "y"),
    "BatchNormalization": lambda g: g.op("BatchNormalization", "x", normal(4), normal(4), normal(4), uniform(4, 1, 2)),
    "InstanceNormalization": lambda g: g.op("InstanceNormalization", "x", normal(4), normal(4)),
    "MeanVarianceNormalization": lambda g: g.op("MeanVarianceNormalization", "x"),
}
BASIC_PRODUCERS = {"Conv", "ConvTranspose", "Gemm", "MatMul", "Add", "Sum"}
BASIC_ACTIVATIONS = {"Relu", "LeakyRelu"}


@pytest.fixture
def graph():
    return Graph({"x": normal(SHAPE), "y": normal(SHAPE), "m": normal((3, 6))})


def run(graph, *outputs, config=None, **options):
    """Each dispatch's operators. The runtime's optimisers are off, as they would fuse some pairs themselves."""
    session = graph.assert_matches_cpu(*outputs, options=options, config=config, optimize=False)
    return [dispatch["ops"] for dispatch in session.dispatches()]


@pytest.mark.parametrize("mode", ["all", "basic", "none"])
@pytest.mark.parametrize("producer", PRODUCERS)
def test_activations_that_fuse(graph, producer, mode):
    activations = {"Relu", "LeakyRelu", "Sigmoid"}
    outputs = [graph.op(activation, PRODUCERS[producer](graph)) for activation in sorted(activations)]
    fused = {ops[-1] for ops in run(graph, *outputs, fusion=mode) if len(ops) > 1}
    basic = BASIC_ACTIVATIONS if producer in BASIC_PRODUCERS else set()
    assert fused == {"all": activations, "basic": basic, "none": set()}[mode]


@pytest.mark.parametrize("producer", ["Conv", "MatMul", "Add"])
def test_basic_leaves_a_result_with_another_reader(graph, producer):
    shared, returned = PRODUCERS[producer](graph), PRODUCERS[producer](graph)
    outputs = graph.op("Relu", shared), graph.op("LeakyRelu", shared), returned, graph.op("Relu", returned)
    assert all(len(ops) == 1 for ops in run(graph, *outputs, fusion="basic"))


def chain(graph):
    return graph.op("LeakyRelu", graph.op("Relu", graph.op("Add", PRODUCERS["MatMul"](graph), normal(7))))


BASIC_CHAIN = [["MatMul"], ["Add", "Relu"], ["LeakyRelu"]]
UNFUSED_CHAIN = [["MatMul"], ["Add"], ["Relu"], ["LeakyRelu"]]


def test_basic_fuses_only_pairs(graph):
    assert run(graph, chain(graph), fusion="basic") == BASIC_CHAIN


def test_compute_only_device_defaults_to_basic(graph):
    y = chain(graph)
    assert run(graph, y, debug="compute_only") == BASIC_CHAIN
    assert run(graph, y, debug="compute_only", fusion="all") == [["MatMul", "Add", "Relu", "LeakyRelu"]]


def test_any_other_device_defaults_to_all(graph):
    if device().type == "accelerator" or "compute_only" in os.environ.get("ORT_VULKAN_MASK", ""):
        pytest.skip("the device is compute-only")
    assert run(graph, chain(graph)) == [["MatMul", "Add", "Relu", "LeakyRelu"]]


def test_disable_graph_fusion_is_none(graph):
    assert run(graph, chain(graph), config={"ep.dml.disable_graph_fusion": "1"}) == UNFUSED_CHAIN


@pytest.mark.parametrize("mode", ["all", "basic", "none"])
def test_spelled_out_norm_is_recognised(mode):
    g = Graph({"x": normal((3, 64))})
    centred = g.op("Sub", "x", g.op("ReduceMean", "x", [-1]))
    spread = g.op("Sqrt", g.op("Add", g.op("ReduceMean", g.op("Pow", centred, 2.0), [-1]), 1e-5))
    y = g.op("Add", g.op("Mul", g.op("Div", centred, spread), normal(64)), normal(64))
    assert g.assert_matches_cpu(y, options={"fusion": mode}, optimize=False).families() == ["rows"]


@pytest.mark.parametrize("mode", ["all", "basic", "none"])
def test_spelled_out_attention_is_recognised(mode):
    g = Graph({name: normal((1, 2, 9, 16)) for name in "qkv"} | {"mask": normal((9, 9))})
    scores = g.op("Mul", g.op("MatMul", "q", g.op("Transpose", "k", perm=[0, 1, 3, 2])), np.float32(0.25))
    y = g.op("MatMul", g.op("Softmax", g.op("Add", scores, "mask")), "v")
    assert g.assert_matches_cpu(y, options={"fusion": mode}, optimize=False).families() == ["attention"]
