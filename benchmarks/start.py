"""The time from creating a session to ResNet-50's first result, in a new process with cold and with warm caches."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

import onnxruntime_ep_vulkan as vulkan
from benchmarks import networks
from benchmarks.catalogue import ModelFile
from benchmarks.checks import PRECISIONS, checked_error, cpu_session
from onnxruntime_ep_vulkan._tables import table

Result = dict[str, Any]

# Where the drivers of NVIDIA, Mesa and AMD keep their own compiled shaders.
_DRIVER_CACHES = ("__GL_SHADER_DISK_CACHE_PATH", "MESA_SHADER_CACHE_DIR", "AMD_VK_PIPELINE_CACHE_PATH")
_LIMIT_S = 300


def model_files(arguments: argparse.Namespace) -> list[ModelFile]:
    return [_file(dtype) for dtype in ("float32", *(PRECISIONS[name].file_dtype for name in arguments.types))]


def run(arguments: argparse.Namespace) -> Iterator[Result]:
    feeds = networks.images(1, 224)
    expected = cpu_session(_file("float32").path).run(None, feeds)[0]
    for name in arguments.types:
        print(f"start in {name}", file=sys.stderr)
        precision = PRECISIONS[name]
        result: Result = {"type": name, "failures": []}
        for kind in ("", "EPContext, "):
            with tempfile.TemporaryDirectory() as folder:
                np.savez(Path(folder, "inputs.npz"), **networks.cast(feeds, precision.file_dtype))  # type: ignore[arg-type]
                model, options = _file(precision.file_dtype).path, precision.options | dict(arguments.option)
                if kind:
                    model = _compile(model, options, Path(folder, "compiled.onnx"))
                options["cache_dir"] = str(Path(folder, "provider"))
                try:
                    for caches in ("cold", "warm"):
                        times = _start(model, options, folder)
                        checked_error(np.load(Path(folder, "output.npy")), expected, precision.tolerance)
                        result[kind + caches] = times
                except (subprocess.SubprocessError, ValueError) as error:
                    result["failures"].append(f"start in {name}: {error}")
        yield result


def _file(dtype: str) -> ModelFile:
    return ModelFile("resnet50", 1, dtype)


def _compile(model: Path, options: dict[str, str], path: Path) -> Path:
    settings = ort.SessionOptions()
    settings.add_session_config_entry("ep.context_enable", "1")
    settings.add_session_config_entry("ep.context_file_path", str(path))
    ort.InferenceSession(model, settings, [vulkan.provider(**options)], enable_fallback=0)
    return path


def _start(model: Path, options: dict[str, str], folder: str) -> Any:
    command = [sys.executable, "-m", "benchmarks.first_result", str(model), json.dumps(options), folder]
    variables = os.environ | dict.fromkeys(_DRIVER_CACHES, folder) | {"__GL_SHADER_DISK_CACHE": "1"}
    return json.loads(subprocess.check_output(command, env=variables, timeout=_LIMIT_S))


def describe(results: list[Result], arguments: argparse.Namespace) -> str:
    rows = [
        [
            each["type"],
            caches,
            *(f"{each[caches][key]:.0f}" for key in ("register_ms", "load_ms", "run_ms", "total_ms")),
        ]
        for each in results
        for caches in ("cold", "warm", "EPContext, cold", "EPContext, warm")
        if caches in each
    ]
    header = ["type", "caches", "register ms", "load ms", "first run ms", "load and first run ms"]
    return f"## ResNet-50's first result\n\n{table(header, rows)}"
