"""Reads ONNX files without their external weights. Importing this needs the onnx package."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

try:
    import onnx as onnx
except ImportError as error:
    raise ImportError("this needs the onnx package: pip install 'onnxruntime-ep-vulkan[check]'") from error

_KEEP_WIDTH = ("Add", "Cast", "DequantizeLinear", "Mul", "Reshape", "RotaryEmbedding", "SimplifiedLayerNormalization")


def read_model(path: Path) -> Any:
    try:
        return onnx.load(path, format="protobuf", load_external_data=False)
    except Exception as error:  # protobuf's errors have no narrower base.
        raise ValueError(f"{path} cannot be read as an ONNX file; an .ort file will not do: {error}") from error


def all_graphs(model: Any) -> Iterator[Any]:
    """The model's graph and its functions, each followed by the bodies in it."""

    def under(graph: Any) -> Iterator[Any]:
        yield graph
        for attribute in (each for node in graph.node for each in node.attribute if each.HasField("g")):
            yield from under(attribute.g)

    for graph in (model.graph, *model.functions):
        yield from under(graph)


def resolve_weights(model: Any, folder: Path) -> Path:
    """Rewrites the paths of external weights to hold no links, and returns the folder from which they then start.

    For a model given as bytes the runtime follows no link out of the folder, and Hugging Face's cache is made of them.
    """
    attributes = [attribute for graph in all_graphs(model) for node in graph.node for attribute in node.attribute]
    tensors = [*model.graph.initializer, *(tensor for each in attributes for tensor in (each.t, *each.g.initializer))]
    entries = [entry for tensor in tensors for entry in tensor.external_data if entry.key == "location"]
    files = {location: (folder / location).resolve() for location in {entry.value for entry in entries}}
    root = Path(os.path.commonpath([file.parent for file in files.values()] or [folder]))
    for entry in entries:
        entry.value = files[entry.value].relative_to(root).as_posix()
    return root


def attention_sizes(model: Any) -> dict[str, dict[str, int]]:
    """For each input of an attention node, that node's `head_size` and `window`, as far as the graph shows them."""
    graph = model.graph
    producers = {name: node for node in graph.node for name in node.output}
    declared = {each.name: each.type.tensor_type.shape.dim for each in (*graph.input, *graph.value_info)}
    widths = {name: dims[-1].dim_value for name, dims in declared.items() if dims and dims[-1].dim_value}
    widths |= {each.name: each.dims[-1] for each in graph.initializer if each.dims}

    def width(name: str) -> int:
        """The last size of a value, or 0."""
        while name not in widths and name in producers:
            node = producers[name]
            if node.op_type not in ("MatMul", *_KEEP_WIDTH):
                return _integers(node).get("N", 0)  # MatMulNBits has it.
            name = node.input[1 if node.op_type == "MatMul" else 0]
        return int(widths.get(name, 0))

    found: dict[str, dict[str, int]] = {}
    for node in graph.node:
        settings = _integers(node)
        if node.op_type in ("GroupQueryAttention", "MultiHeadAttention") and (heads := settings.get("num_heads")):
            packed = len(node.input) < 2 or not node.input[1]
            heads += 2 * settings.get("kv_num_heads", heads) * packed
            sizes = {"head_size": width(node.input[0]) // heads, "window": settings.get("local_window_size", 0)}
            found |= {name: {key: size for key, size in sizes.items() if size > 0} for name in node.input}
    return found


def _integers(node: Any) -> dict[str, int]:
    return {each.name: each.i for each in node.attribute if each.type == onnx.AttributeProto.INT}
