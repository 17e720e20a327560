"""Operators that memory bounds, on large tensors that stay on the device, against a shader that only copies."""

import argparse
import dataclasses
import json
import math
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
import torch
from torch.nn import functional

import onnxruntime_ep_vulkan as vulkan
from benchmarks.catalogue import ModelFile
from benchmarks.checks import PRECISIONS, checked_error
from benchmarks.columns import remarks, result_table
from onnxruntime_ep_vulkan._measure import dispatches, open_session

Result = dict[str, Any]

_RUNS = 15
# A prime, so that the checked elements fall in every row and column.
_CHECKED_STRIDE = 61
_MOST_CHECKED_WHOLE = 1 << 20


@dataclasses.dataclass(frozen=True)
class Row:
    trailing: tuple[int, ...]
    """The input's shape after its first axis, which takes up the rest of the size."""
    nodes: str
    """From x to y, in ONNX's text format. The vectors `scale` and `bias` run along the last axis."""
    reference: Callable[[Any, Any, Any], Any]
    """PyTorch's y, from x, `scale` and `bias`."""


def _transpose(trailing: tuple[int, ...], *order: int) -> Row:
    return Row(trailing, f"y = Transpose <perm = {list(order)}> (x)", lambda x, *_: x.permute(order))


def _norm(width: int) -> Row:
    return Row((width,), "y = LayerNormalization (x, scale, bias)", lambda x, *v: functional.layer_norm(x, [width], *v))


def _softmax(width: int) -> Row:
    return Row((width,), "y = Softmax (x)", lambda x, *_: x.softmax(-1))


def _mean(*axes: int) -> Row:
    return Row((4096,), f"y = ReduceMean <axes = {list(axes)}> (x)", lambda x, *_: x.mean(axes, keepdim=True))


ROWS = {
    "copy": Row((4096,), "y = Identity (x)", lambda x, *_: x),
    "relu": Row((4096,), "y = Relu (x)", lambda x, *_: x.relu()),
    "bias-silu": Row(
        (4096,), "z = Add (x, bias) s = Sigmoid (z) y = Mul (z, s)", lambda x, _, bias: functional.silu(x + bias)
    ),
    "transpose": _transpose((8192,), 1, 0),
    "nchw-to-nhwc": _transpose((64, 64, 64), 0, 2, 3, 1),
    "nhwc-to-nchw": _transpose((64, 64, 64), 0, 3, 1, 2),
    "heads": _transpose((256, 16, 64), 0, 2, 1, 3),
    "layer-norm-768": _norm(768),
    "layer-norm-4096": _norm(4096),
    "softmax-128": _softmax(128),
    "softmax-4096": _softmax(4096),
    "mean-last": _mean(1),
    "mean-first": _mean(0),
    "mean-all": _mean(0, 1),
}


def model_files(_arguments: argparse.Namespace) -> list[ModelFile]:
    return []


def run(arguments: argparse.Namespace) -> Iterator[Result]:
    size = arguments.megabytes << 20
    # Off centre, so that a mean is more than rounding errors. Both types hold these values exactly.
    values = torch.randn(size // 2, generator=torch.Generator().manual_seed(0)).add_(0.5).half()
    for dtype in dict.fromkeys(PRECISIONS[name].file_dtype for name in arguments.types):
        print(f"bandwidth in {dtype}", file=sys.stderr)
        exact = values[: size // np.dtype(dtype).itemsize].float()
        typed = exact.to(getattr(torch, dtype)).numpy()
        for name in dict.fromkeys(["copy", *arguments.bandwidth_rows]):
            result: Result = {"row": name, "type": dtype, "failures": []}
            try:
                result |= _measure(ROWS[name], exact, typed, dict(arguments.option))
                if name == "copy" and "cuda" in arguments.peers:
                    result["cuda_gbps"] = _cuda_copy_gbps(size)
            except Exception as error:
                result["failures"].append(f"{name} in {dtype}: {error}")
            yield result


def _model(row: Row, x: Any, y_shape: list[int], vectors: dict[str, Any]) -> bytes:
    kind = "float16" if x.dtype == np.float16 else "float"
    signature = f"({kind}{list(x.shape)} x) => ({kind}{y_shape} y)"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 17]> row {signature} {{ {row.nodes} }}')
    used = {name: vector.numpy().astype(x.dtype) for name, vector in vectors.items() if name in row.nodes}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(vector, name) for name, vector in used.items())
    return bytes(model.SerializeToString())


def _measure(row: Row, exact: Any, typed: Any, options: dict[str, str]) -> Result:
    shape = (typed.size // math.prod(row.trailing), *row.trailing)
    x = typed[: math.prod(shape)].reshape(shape)
    vectors = {
        name: torch.linspace(first, 1.5, shape[-1]).half().float() for name, first in (("scale", 1), ("bias", -1))
    }
    expected = row.reference(exact[: x.size].reshape(shape), *vectors.values()).numpy()
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        model = _model(row, x, list(expected.shape), vectors)
        session = open_session(model, options | {"report_path": str(report)}, cpu_fallback=False)
        devices = [each.device for each in ort.get_ep_devices() if each.ep_name == vulkan.get_ep_name()]
        device = devices[json.loads(report.read_text())["device"]["id"]]
        place = ("gpu", device.device_id, device.vendor_id)
        source = ort.OrtValue.ortvalue_from_numpy(x, *place)
        y = ort.OrtValue.ortvalue_from_shape_and_type(expected.shape, x.dtype.type, *place)
        binding, times = session.io_binding(), []
        binding.bind_ortvalue_input("x", source)
        binding.bind_ortvalue_output("y", y)
        for _ in range(_RUNS):
            session.run_with_iobinding(binding)
            work = dispatches(json.loads(report.read_text()))
            times.append(sum(each["time_us"] for each in work))
        actual = y.numpy()
        del binding, session
    checked = slice(None, None, 1 if expected.size <= _MOST_CHECKED_WHOLE else _CHECKED_STRIDE)
    error = checked_error(actual.flat[checked], expected.flat[checked], PRECISIONS[x.dtype.name].tolerance)
    if not (time_us := statistics.median(times)):
        raise RuntimeError("the report has no timed dispatch")
    kernels = " ".join(each["kernel"] for each in work)
    gbps = (x.nbytes + actual.nbytes) / time_us / 1e3
    return {"shape": "x".join(map(str, shape)), "us": time_us, "gbps": gbps, "kernels": kernels, "error": error}


def _cuda_copy_gbps(size: int) -> float:
    """Shows whether the copy shader, which is the provider's own, is a fair ceiling."""
    source, target = (torch.ones(size, dtype=torch.uint8, device="cuda") for _ in range(2))
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    target.copy_(source)
    start.record()
    for _ in range(_RUNS):
        target.copy_(source)
    end.record()
    end.synchronize()
    return float(2 * size * _RUNS / start.elapsed_time(end) / 1e6)


def describe(results: list[Result], arguments: argparse.Namespace) -> str:
    """Bytes are the input's and the output's, once each. The ceiling is the faster type's copy."""
    ceiling = max((each.get("gbps", 0) for each in results if each["row"] == "copy"), default=0)
    rows = [each | {"share": each["gbps"] / ceiling} if ceiling and "gbps" in each else each for each in results]
    columns = {
        "row": ("operator", "{}"),
        "type": ("type", "{}"),
        "shape": ("input", "{}"),
        "us": ("us", "{:.0f}"),
        "gbps": ("GB/s", "{:.1f}"),
        "share": ("of the copy", "{:.0%}"),
        "cuda_gbps": ("CUDA's GB/s", "{:.0f}"),
        "error": ("relative error", "{:.1e}"),
        "kernels": ("kernels", "{}"),
    }
    return "\n\n".join([f"## Bandwidth on {arguments.megabytes} MiB", result_table(columns, rows), *remarks(results)])
