"""The benchmark models, exported in parallel into a folder that later runs reuse."""

import dataclasses
import functools
import hashlib
import importlib.metadata
import multiprocessing
import os
import sys
import types
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import onnx
import torch
from onnxruntime import quantization

from benchmarks import held_out_networks, networks

_USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
FOLDER = Path(os.environ.get("ORT_VULKAN_BENCH_MODELS") or _USER_CACHE / "onnxruntime-ep-vulkan-benchmarks")

_BUILDERS: dict[str, Callable[[], networks.Network]] = {
    "resnet50": networks.resnet,
    "mobilenetv2": networks.mobilenet,
    "bert": networks.bert,
    "vit": networks.vit,
    **held_out_networks.BUILDERS,
    "minilm": functools.partial(
        networks.bert, output="last_hidden_state", hidden_size=384, num_hidden_layers=6, intermediate_size=1536
    ),
}


@dataclasses.dataclass(frozen=True)
class ModelFile:
    network: str
    batch: int | None
    """None leaves the batch and sequence sizes free."""
    dtype: str

    @property
    def path(self) -> Path:
        return FOLDER / f"{self.network}-{self.batch or 'dynamic'}-{self.dtype}-{recipe()}.onnx"


@functools.cache
def network(name: str) -> networks.Network:
    built = _BUILDERS[name]()
    networks.fold_batch_norms(built.module)
    return built


def export_missing(files: Iterable[ModelFile], others: Mapping[str, Callable[[], None]], built: Iterable[str]) -> bool:
    """Also runs other exports, and meanwhile builds the named networks here. Says whether all exports worked."""
    jobs = dict(others)
    jobs |= {file.path.name: functools.partial(_export, file) for file in files if not file.path.exists()}
    if not jobs:
        return True
    print(f"preparing {len(jobs)} models in {FOLDER}", file=sys.stderr)
    FOLDER.mkdir(parents=True, exist_ok=True)
    workers = min(len(jobs), os.cpu_count() or 1)
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker) as pool:
        futures = {name: pool.submit(job) for name, job in jobs.items()}
        for name in built:
            network(name)
        errors = {name: error for name, future in futures.items() if (error := future.exception())}
    for name, error in errors.items():
        print(f"FAILED: exporting {name}: {error}", file=sys.stderr)
    return not errors


@functools.cache
def recipe() -> str:
    """Changes whenever the files' weights might, since PyTorch's side of a comparison is built afresh."""
    versions = [
        importlib.metadata.version(name) for name in ("torch", "torchvision", "transformers", "timm", "onnxscript")
    ]
    sources = [Path(file).read_bytes() for file in (__file__, networks.__file__, held_out_networks.__file__)]
    return hashlib.sha256(repr((versions, sources)).encode()).hexdigest()[:8]


def _start_worker() -> None:
    torch.set_num_threads(1)
    sys.stdout = sys.stderr


def _quantize(path: Path, feeds: networks.Feeds) -> None:
    """As ONNX Runtime's manual advises: a transformer dynamically, and a convolutional network in QDQ form."""
    model = onnx.load(path)
    del model.graph.value_info[:]  # The quantiser transposes weights, and leaves their declared shapes.
    if any(node.op_type == "Softmax" for node in model.graph.node):
        quantization.quantize_dynamic(model, path, op_types_to_quantize=["MatMul", "Gemm"])
    else:
        once = types.SimpleNamespace(get_next=functools.partial(next, iter([feeds]), None))
        quantization.quantize_static(model, path, once, per_channel=True)


def _export(file: ModelFile) -> None:
    built = network(file.network)
    partial = file.path.with_suffix(f".{os.getpid()}.onnx")
    # The exporter takes a size of 1 in the example for a constant.
    feeds, dtype = built.feeds(file.batch or 2), "float32" if file.dtype == "int8" else file.dtype
    networks.export(built.module, feeds, partial, dtype, dynamic=file.batch is None)
    if file.dtype == "int8":
        _quantize(partial, feeds)
    partial.replace(file.path)
