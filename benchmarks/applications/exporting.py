"""Exports a module with several inputs and outputs, into a folder that later runs reuse."""

import hashlib
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
import torch

from benchmarks import catalogue
from benchmarks.networks import Feeds


def export(
    module: Any, feeds: Feeds, outputs: Sequence[str], free: Mapping[str, Mapping[int, str]], path: Path
) -> None:
    """Traces with TorchScript, as torchvision's instructions and Optimum do. `free` names the axes that vary."""
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            module.eval(),
            tuple(map(torch.from_numpy, feeds.values())),
            str(path),
            input_names=list(feeds),
            output_names=list(outputs),
            dynamic_axes=free,
            opset_version=17,
            dynamo=False,
        )


def kept(name: str, source: str, write: Callable[[Path], None]) -> Path:
    """The file that `write` makes, made anew only when the libraries or the source file that defines it change."""
    recipe = hashlib.sha256(catalogue.recipe().encode() + Path(source).read_bytes() + Path(__file__).read_bytes())
    path = catalogue.FOLDER / f"{name}-{recipe.hexdigest()[:8]}.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}.onnx")
        write(partial)
        partial.replace(path)
    return path


def in_float16(model: Path) -> Path:
    """What ONNX Runtime's converter makes of a kept file. The inputs and outputs stay float32."""
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    def write(path: Path) -> None:
        converted = OnnxModel(convert_float_to_float16(onnx.load(model), keep_io_types=True))
        converted.topological_sort()
        onnx.save(converted.model, path)

    return kept(f"{model.stem}-float16", __file__, write)


def in_float32(model: Path) -> Path:
    """A kept float16 file without subgraphs, widened throughout. The weights lie beside it, as they may pass 2 GB."""

    def write(path: Path) -> None:
        wide = onnx.load(model)
        graph, half, single = wide.graph, onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT
        for value in (*graph.input, *graph.output, *graph.value_info):
            if value.type.tensor_type.elem_type == half:
                value.type.tensor_type.elem_type = single
        attributes = [each for node in graph.node for each in node.attribute]
        for each in attributes:
            if each.name == "to" and each.i == half:
                each.i = single
        for tensor in (*graph.initializer, *(each.t for each in attributes if each.HasField("t"))):
            if tensor.data_type == half:
                tensor.CopyFrom(
                    onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor).astype("f"), tensor.name)
                )
        onnx.save(wide, path, save_as_external_data=True, location=f"{path.stem}.data")

    return kept(f"{model.stem}-float32", __file__, write)
