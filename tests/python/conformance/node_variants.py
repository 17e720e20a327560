"""ONNX's node tests by operator, and ways to put their one node into other surroundings."""

import collections
import functools

import onnx
from node_cases import case_names, load_case


@functools.cache
def cases_by_operator():
    """The names of each operator's tests that are a single node, with an input that has elements along an axis."""
    cases = collections.defaultdict(list)
    for name in case_names():
        if "_expanded" not in name:
            case = load_case(name)
            nodes = onnx.load_from_string(case.model).graph.node
            if len(nodes) == 1 and any(x.ndim and x.size for x in case.feed.values()):
                cases[nodes[0].op_type].append(name)
    return cases


def with_free_extents(serialized):
    model = onnx.load_from_string(serialized)
    for value in model.graph.input:
        for dimension in value.type.tensor_type.shape.dim:
            dimension.Clear()
    for value in model.graph.output:
        value.type.tensor_type.ClearField("shape")
    return model
