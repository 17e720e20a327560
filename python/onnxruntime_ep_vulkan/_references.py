"""Rewrites a model so that the CPU provider computes what its nodes mean."""

import itertools
from collections.abc import Collection
from typing import Any

import numpy as np

from ._onnx_files import all_graphs, onnx

# GroupQueryAttention's inputs and attributes for normalising each head of the query and of the key.
_QUERY_NORM, _KEY_NORM = 14, 15
_EPSILONS = ("qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon")
_USUAL_EPSILON = 1e-6


def rewrite_for_cpu(model: Any, declined: Collection[str]) -> list[str]:
    """Changes the model in place, and says how. The `declined` nodes run on the CPU either way, and are left alone."""
    changes = set()
    for graph in reversed(list(all_graphs(model))):  # Bodies first, as replacing a graph's nodes copies theirs.
        nodes = []
        for node in graph.node:
            if (node.name or next(filter(None, node.output), "")) not in declined:
                if _clear_accuracy_level(node):
                    changes.add("with accuracy_level cleared, which would let it round activations")
                if norms := _take_out_head_norms(node):
                    changes.add("with GroupQueryAttention's norms as nodes of their own, the only form it has")
                    nodes += norms
            nodes.append(node)
        if len(nodes) > len(graph.node):
            graph.ClearField("node")
            graph.node.extend(nodes)
    return sorted(changes)


def _clear_accuracy_level(node: Any) -> bool:
    levels = [each for each in node.attribute if each.name == "accuracy_level" and each.i]
    for level in levels:
        level.i = 0
    return bool(levels)


def _take_out_head_norms(node: Any) -> list[Any]:
    """The nodes that now go before this one."""
    if node.op_type != "GroupQueryAttention" or len(node.input) <= _KEY_NORM or not node.input[_KEY_NORM]:
        return []
    settings = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    counts = [settings["num_heads"], settings["kv_num_heads"], settings["kv_num_heads"]]
    added: list[Any] = []

    def add(op: str, *inputs: str | list[int], **attributes: object) -> str:
        names = [
            each
            if isinstance(each, str)
            else add("Constant", value=onnx.numpy_helper.from_array(np.array(each, np.int64)))
            for each in inputs
        ]
        added.append(onnx.helper.make_node(op, names, [f"{node.output[0]}/head_norms/{len(added)}"], **attributes))
        return str(added[-1].output[0])

    if node.input[1]:
        heads = [add("Reshape", name, [0, 0, count, -1]) for name, count in zip(node.input, counts, strict=False)]
    else:
        packed = add("Reshape", node.input[0], [0, 0, sum(counts), -1])
        bounds = itertools.pairwise(itertools.accumulate(counts, initial=0))
        heads = [add("Slice", packed, [first], [end], [2]) for first, end in bounds]
    for index, (weight, name) in enumerate([(_QUERY_NORM, "q_norm_epsilon"), (_KEY_NORM, "k_norm_epsilon")]):
        epsilon = settings.get(name, settings.get("qk_norm_epsilon", _USUAL_EPSILON))
        heads[index] = add("SimplifiedLayerNormalization", heads[index], node.input[weight], axis=-1, epsilon=epsilon)
        node.input[weight] = ""
    for index, name in enumerate(heads):
        node.input[index] = add("Reshape", name, [0, 0, -1])
    for attribute in [each for each in node.attribute if each.name in _EPSILONS]:
        node.attribute.remove(attribute)
    return added
