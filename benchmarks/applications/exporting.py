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
