"""Cuts a model short after any of its nodes."""

import heapq
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ._onnx_files import onnx, read_model, resolve_weights


class Prefixes:
    """External weights stay in their files, so a prefix must be loaded with `folder` at hand."""

    def __init__(self, path: Path) -> None:
        self._model = read_model(path)
        self.folder = resolve_weights(self._model, path.parent)
        self.nodes = _in_order(self._model.graph.node)

    def has_float16(self) -> bool:
        graph, half = self._model.graph, onnx.TensorProto.FLOAT16
        declared = [each.type.tensor_type.elem_type for each in (*graph.input, *graph.output)]
        casts = [
            each.i for node in self.nodes if node.op_type == "Cast" for each in node.attribute if each.name == "to"
        ]
        return half in (*declared, *casts, *(each.data_type for each in graph.initializer))

    def live_after(self, count: int) -> list[str]:
        """What the first `count` nodes compute for the others or for the caller."""
        needed = {name for node in self.nodes[count:] for name in _reads(node)}
        needed.update(each.name for each in self._model.graph.output)
        computing = (node for node in self.nodes[:count] if node.op_type != "Constant")
        return [name for node in computing for name in node.output if name in needed]

    def whole(self) -> Any:
        """A copy of the model."""
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        return model

    def model(self, count: int) -> Any:
        """The first `count` nodes, with all of the model's inputs, and with `live_after(count)` as outputs."""
        prefix = self.whole()
        prefix.graph.ClearField("node")
        prefix.graph.node.extend(self.nodes[:count])
        prefix.graph.ClearField("output")
        prefix.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, self.live_after(count)))
        return prefix


def _reads(node: Any) -> Iterator[str]:
    """The names that a node and its bodies mention."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        yield from (each.name for each in attribute.g.output)
        for inner in attribute.g.node:
            yield from _reads(inner)


def _in_order(nodes: Sequence[Any]) -> list[Any]:
    """Topological order, as near the file's as can be. ONNX Runtime also loads files that are not sorted."""
    producers = {name: index for index, node in enumerate(nodes) for name in node.output}
    awaited = [{producers.get(name, index) for name in _reads(node)} - {index} for index, node in enumerate(nodes)]
    consumers: list[list[int]] = [[] for _ in nodes]
    for index, sources in enumerate(awaited):
        for source in sources:
            consumers[source].append(index)
    ready = [index for index, sources in enumerate(awaited) if not sources]
    ordered = []
    while ready:
        index = heapq.heappop(ready)
        ordered.append(nodes[index])
        for consumer in consumers[index]:
            awaited[consumer].remove(index)
            if not awaited[consumer]:
                heapq.heappush(ready, consumer)
    return ordered
