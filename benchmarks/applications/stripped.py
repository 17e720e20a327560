"""Published graphs without their large weights, to carry to a machine that has no network and refill there."""

import json
import lzma
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.checks import cpu_session
from onnxruntime_ep_vulkan._measure import Feeds

# Smaller tensors stay: biases, norms, scales, shapes and fixed filters.
_MOST_KEPT = 4096
_WEIGHT_TYPES = (onnx.TensorProto.FLOAT, onnx.TensorProto.INT8, onnx.TensorProto.UINT8)
_MARK, _ROUNDED_MARK = "stripped:", "rounded:"
_LEVELS = 127


def _tensors(model: Any) -> Iterator[Any]:
    yield from model.graph.initializer
    yield from (each.t for node in model.graph.node for each in node.attribute if each.HasField("t"))


def strip(source: Path, target: Path, feeds: Feeds, pinned_op: str | None, *, rounded: bool = False) -> None:
    """Keeps only the mean and the deviation of each large weight, or if `rounded` its values in a byte each.

    The results of `pinned_op` decide how much work follows, as a voice's durations do. They are clamped to what the
    real weights give for `feeds`, so the stripped graph is good for those feeds alone.
    """
    model = onnx.load(source)
    if pinned_op:
        _pin(model, pinned_op, feeds)
    for tensor in _tensors(model):
        if tensor.data_type in _WEIGHT_TYPES and len(tensor.dims) > 1 and math.prod(tensor.dims) > _MOST_KEPT:
            values = numpy_helper.to_array(tensor)
            for field in ("raw_data", "float_data", "int32_data"):
                tensor.ClearField(field)
            if rounded:
                rows = values.reshape(len(values), -1)
                steps = np.abs(rows).max(1, keepdims=True).clip(np.finfo(np.float32).tiny * _LEVELS) / _LEVELS
                tensor.doc_string = _ROUNDED_MARK + json.dumps(steps.tolist())
                tensor.raw_data = (rows / steps).round().astype(np.int8).tobytes()
            else:
                tensor.doc_string = _MARK + json.dumps([float(values.mean()), float(values.std())])
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(lzma.compress(model.SerializeToString()))


def _pin(model: Any, op: str, feeds: Feeds) -> None:
    graph = model.graph
    ((index, node),) = ((index, node) for index, node in enumerate(graph.node) if node.op_type == op)
    name = node.output[0]
    graph.output.append(helper.make_empty_tensor_value_info(name))
    (value,) = cpu_session(model.SerializeToString()).run([name], feeds)
    graph.output.pop()
    graph.initializer.append(numpy_helper.from_array(value, f"{name}.pin"))
    node.output[0] = f"{name}.free"
    graph.node.insert(index + 1, helper.make_node("Max", [f"{name}.free", f"{name}.pin"], [f"{name}.raised"]))
    graph.node.insert(index + 2, helper.make_node("Min", [f"{name}.raised", f"{name}.pin"], [name]))


def refill(source: Path, target: Path) -> None:
    """Writes a model whose missing weights are normal, with the mean and the deviation of the real ones."""
    model, random = onnx.load_from_string(lzma.decompress(source.read_bytes())), np.random.default_rng(0)
    for tensor in _tensors(model):
        if tensor.doc_string.startswith(_ROUNDED_MARK):
            steps = np.array(json.loads(tensor.doc_string.removeprefix(_ROUNDED_MARK)))
            values = np.frombuffer(tensor.raw_data, np.int8).reshape(len(steps), -1) * steps
        elif tensor.doc_string.startswith(_MARK):
            mean, deviation = json.loads(tensor.doc_string.removeprefix(_MARK))
            values = mean + deviation * random.standard_normal(tuple(tensor.dims), np.float32)
        else:
            continue
        dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
        if dtype.kind != "f":
            values = values.round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
        tensor.raw_data = values.astype(dtype).tobytes()
    onnx.save(model, target)
