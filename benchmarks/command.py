"""Times the provider on models with random weights, after checking its outputs.

latency:  whole models beside PyTorch's CUDA graph, torch.compile, and the WebGPU and CPU providers.
shapes:   the extra cost of an input size that the session has not seen.
language: decoding and prompts beside compiled PyTorch. By default only on a GPU, and not with --rows or --types.

Only when --suites names them:
held-out:     models that no kernel was tuned on, in float16 beside the CUDA graph and torch.compile.
bandwidth:    elementwise operators, transposes, norms, softmax and reductions, against a copy.
arithmetic:   the TFLOP/s of one large product, and of attention over as many tokens.
decoders:     int4 Llamas of 1B and 8B beside llama.cpp, gpt-oss and Qwen3.5: steps of 1 to 32 sequences, and prompts.
start:        the time to ResNet-50's first result in a new process, with cold and with warm caches.
applications: speech, detection, OCR, image generation and more, beside the CPU and WebGPU providers. The published
              models come from the rapidocr and magika packages and from huggingface.co, or else from --stripped.

Exported models are kept in the folder that ORT_VULKAN_BENCH_MODELS names, or else in the user's cache.
"""

import argparse
import contextlib
import functools
import importlib.metadata
import json
import os
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnxruntime as ort

import onnxruntime_ep_vulkan as vulkan
from benchmarks import chart, webgpu
from benchmarks.checks import PRECISIONS
from benchmarks.peer_process import PeerProcess
from onnxruntime_ep_vulkan._cli.model_arguments import add_option_argument

ROWS = ["resnet50-1", "resnet50-32", "mobilenetv2-1", "bert-1", "bert-32", "vit-1"]
LANGUAGE_ROWS = ["smollm2-fp16", "llama-fp16", "llama-int4", "llama-int4-4096", "llama-int4-genai", "llama-int4-prompt"]
DECODER_ROWS = [
    *(f"{size}-{count}" for size in ("1b", "8b") for count in (1, 4, 8, 32)),
    *("1b-prompt", "8b-prompt", "gpt-oss-1", "qwen3.5-prompt", "0.8b-prompt"),
]
SUITES = ["latency", "shapes", "language"]
HELD_OUT_NETWORKS = [
    *("convnext", "efficientnet", "swin", "distilbert", "densenet", "vit-large", "bert-large", "gpt2", "t5"),
    *("whisper", "wav2vec2", "lstm"),
]
HELD_OUT_ROWS = [f"{name}-{batch}" for name in HELD_OUT_NETWORKS for batch in (1, 8)]
BANDWIDTH_ROWS = [
    *("copy", "relu", "bias-silu", "transpose", "nchw-to-nhwc", "nhwc-to-nchw", "heads"),
    *("layer-norm-768", "layer-norm-4096", "softmax-128", "softmax-4096", "mean-last", "mean-first", "mean-all"),
]
APPLICATIONS = [
    *("whisper-encoder", "whisper-encoder-float16", "whisper-step", "whisper-step-float16", "whisper-step-merged"),
    *("whisper-step-bound", "detr", "maskrcnn", "efficientdet", "upscaler", "unet"),
    *("ocr-detect", "ocr-turn", "ocr-read", "magika", "minilm-int8", "piper", "kokoro"),
]
PEERS = ["cuda", "compile", "webgpu", "cpu", "llama.cpp"]
_BESIDE_PYTORCH = "latency", "held-out"


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("benchmarks", description=__doc__, formatter_class=argparse.RawTextHelpFormatter)

    def add_list(flag: str, choices: list[str], default: list[str], meaning: str, nargs: str = "+") -> None:
        text = f"{meaning}: {' '.join(choices)} (default: {'all' if default == choices else ' '.join(default)})"
        parser.add_argument(flag, nargs=nargs, choices=choices, default=default, metavar="NAME", help=text)

    add_list(
        "--suites",
        [*SUITES, "held-out", "bandwidth", "arithmetic", "decoders", "start", "applications"],
        SUITES,
        "benchmarks",
    )
    add_list("--rows", ROWS, ROWS, "model and batch size")
    add_list("--language-rows", LANGUAGE_ROWS, LANGUAGE_ROWS, "alone, these select that suite")
    add_list("--held-out-rows", HELD_OUT_ROWS, HELD_OUT_ROWS, "rows of that suite")
    add_list("--bandwidth-rows", BANDWIDTH_ROWS, BANDWIDTH_ROWS, "rows of that suite")
    add_list("--decoder-rows", DECODER_ROWS, DECODER_ROWS, "rows of that suite")
    add_list("--applications", APPLICATIONS, APPLICATIONS, "rows of that suite")
    types = ["float16", "float32"]
    add_list("--types", list(PRECISIONS), types, "mixed and tf32 are a float32 file with precision=fp16 and tf32")
    add_list("--peers", PEERS, PEERS, "none or more of", nargs="*")
    add_option_argument(parser)
    parser.add_argument("--free-sizes", action="store_true", help="export latency and held-out rows with free sizes")
    parser.add_argument("--pinned", action="store_true", help="give PyTorch its inputs in pinned memory")
    parser.add_argument("--seconds", type=float, default=0.3, help="how long to time each case (default: %(default)s)")
    parser.add_argument(
        "--peer-limit", type=float, default=60, metavar="SECONDS", help="for WebGPU to load and run (default: 60)"
    )
    parser.add_argument("--megabytes", type=int, default=256, help="a bandwidth row's input, in MiB (default: 256)")
    parser.add_argument("--size", type=int, default=4096, help="of an arithmetic row (default: %(default)s)")
    parser.add_argument(
        "--write-stripped",
        type=Path,
        metavar="FOLDER",
        help="write the published applications' graphs without their large weights, and stop",
    )
    parser.add_argument(
        "--stripped", type=Path, metavar="FOLDER", help="run those graphs with random weights; needs no network"
    )
    parser.add_argument(
        "--profile",
        nargs="?",
        const="dispatches",
        choices=["dispatches", "kernels"],
        help="print scratch memory, and GPU times by kernel and for every dispatch or only the slowest",
    )
    parser.add_argument(
        "--check-barriers", action="store_true", help="require the same bits as with a barrier everywhere"
    )
    parser.add_argument(
        "--idle-clocks", action="store_true", help="with --peers but not cuda, let an NVIDIA GPU lower its clocks"
    )
    parser.add_argument("--export-only", action="store_true", help="write the models and stop; needs no device")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here; stdout gets Markdown")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the float16 latency rows into this SVG file")
    arguments = parser.parse_args()
    # A flag that was not given leaves the very list that is its default.
    if arguments.suites is SUITES:
        others_chosen = arguments.rows is not ROWS or arguments.types is not types
        if arguments.language_rows is not LANGUAGE_ROWS:
            arguments.suites = SUITES if others_chosen else ["language"]
        elif others_chosen or all(device.id is None or device.type == "software" for device in vulkan.devices()):
            arguments.suites = ["latency"] if "int8" in arguments.types else ["latency", "shapes"]
    if "int8" in arguments.types and {"shapes", "start", "bandwidth"} & set(arguments.suites):
        parser.error("only the latency suite has int8 rows")
    return arguments


def _drop_missing_peers(arguments: argparse.Namespace) -> None:
    from benchmarks import cuda_graph
    from benchmarks.decoders import llama_cpp

    if "decoders" not in arguments.suites:
        arguments.peers = [peer for peer in arguments.peers if peer != "llama.cpp"]
    for peers, available, reason in (
        ({"cuda", "compile"}, cuda_graph.available, "PyTorch finds no CUDA device"),
        ({"webgpu"}, webgpu.available, "onnxruntime-ep-webgpu is not installed"),
        ({"llama.cpp"}, llama_cpp.available, "llama.cpp's benchmarks are not on the PATH, or gguf is not installed"),
    ):
        if peers & set(arguments.peers) and not available():
            print(f"{reason}: leaving that peer out", file=sys.stderr)
            arguments.peers = [peer for peer in arguments.peers if peer not in peers]


def _export(suites: Mapping[str, Any], arguments: argparse.Namespace) -> bool:
    from benchmarks import catalogue

    files = [file for suite in suites.values() for file in suite.model_files(arguments)]
    others = suites["applications"].exports(arguments) if "applications" in suites else {}
    compared = [] if arguments.export_only else [suites[name] for name in _BESIDE_PYTORCH if name in suites]
    built = [file.network for suite in compared for file in suite.model_files(arguments)]
    return catalogue.export_missing(files, others, built)


def _run(suites: Mapping[str, Any], compiled: object, arguments: argparse.Namespace, results: dict[str, Any]) -> bool:
    """Says whether every row passed."""

    def save() -> None:
        if arguments.json:
            arguments.json.write_text(json.dumps(results))

    passed = True
    for name, suite in suites.items():
        began, results[name] = time.monotonic(), []
        run = functools.partial(suite.run, compiled=compiled) if name in _BESIDE_PYTORCH else suite.run
        try:
            for result in run(arguments):
                results[name].append(result)
                for failure in result["failures"]:
                    print(f"FAILED: {failure}", file=sys.stderr)
                    passed = False
                save()  # After each case, so that an interrupted run keeps what it measured.
            save()
            print(f"\n{suite.describe(results[name], arguments)}", flush=True)
            if name == "latency" and arguments.chart:
                chart.draw(results, arguments.chart)
        except Exception as error:
            print(f"FAILED: {name}: {type(error).__name__}: {error}", file=sys.stderr)
            passed = False
        print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    return passed


def main() -> int:
    try:
        return _benchmark(_parse())
    except ModuleNotFoundError as error:  # Also a package's missing metadata.
        sys.exit(f"benchmarks: {error}. ./dev bench installs all that is needed; pyproject.toml lists it.")
    except ImportError as error:
        sys.exit(f"benchmarks: {error}")


def _benchmark(arguments: argparse.Namespace) -> int:
    began = time.monotonic()
    # PyTorch takes seconds to import, which --help and a mistyped argument need not wait for.
    from benchmarks import arithmetic, bandwidth, cuda_graph, held_out, language, latency, shapes, start
    from benchmarks.applications import published
    from benchmarks.applications import suite as applications
    from benchmarks.decoders import suite as decoders

    if arguments.write_stripped:
        for name in (each for each in arguments.applications if each in published.MODELS):
            published.write_stripped(name, arguments.write_stripped)
        return 0
    # The shapes come first, so that they find no pipeline that another suite has made.
    modules = {"shapes": shapes, "start": start, "bandwidth": bandwidth, "held-out": held_out, "latency": latency}
    modules |= {"arithmetic": arithmetic, "language": language, "decoders": decoders, "applications": applications}
    suites = {name: module for name, module in modules.items() if name in arguments.suites}
    if arguments.export_only:
        exported = _export(suites, arguments)
        if "language" in suites:
            language.build_missing(arguments)
        return int(not exported)

    try:
        device = vulkan.devices()[int(vulkan.provider(**dict(arguments.option))[1]["device_id"])]
    except (RuntimeError, ValueError) as error:
        sys.exit(f"benchmarks: {error}")
    _drop_missing_peers(arguments)
    with contextlib.ExitStack() as stack:
        compiling: dict[str, PeerProcess] = {}
        for name in suites.keys() & _BESIDE_PYTORCH:
            compiling |= suites[name].start_compiling(arguments)
        for peer in compiling.values():
            stack.callback(peer.close)
        exported = _export(suites, arguments)
        for peer in compiling.values():
            peer.wait()
        compiled = {row: peer.finish(arguments.seconds) for row, peer in compiling.items()}
    print(f"exporting and compiling took {time.monotonic() - began:.0f} s", file=sys.stderr)

    if not arguments.idle_clocks:
        cuda_graph.hold_clocks()
    versions = f"ONNX Runtime {ort.__version__}, PyTorch {importlib.metadata.version('torch')}"
    if "webgpu" in arguments.peers:
        versions += f", WebGPU provider {importlib.metadata.version('onnxruntime-ep-webgpu')}"
    setup = f"{device.name} ({device.driver}), {os.cpu_count()} CPU threads, {versions}"
    print(setup, flush=True)
    passed = _run(suites, compiled, arguments, {"setup": setup, "options": dict(arguments.option)})
    return int(not (exported and passed))
