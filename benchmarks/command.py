"""Times the provider on models with random weights, after checking its outputs. Needs no network.

latency:  whole models beside PyTorch's CUDA graph and the CPU provider.
shapes:   the extra cost of an input size that the session has not seen.
language: decoding and prompts beside compiled PyTorch. By default only on a GPU, and not with --rows or --types.

Only when --suites names them:
start:        the time to ResNet-50's first result in a new process, with cold and with warm caches.
applications: speech, detection, image generation and more, beside the CPU provider. Those that are left out by default
              have real weights, from the rapidocr and magika packages or from huggingface.co.

Exported models are kept in the folder that ORT_VULKAN_BENCH_MODELS names, or else in the user's cache.
"""

import argparse
import importlib.metadata
import json
import os
import sys
from pathlib import Path
from typing import Any

import onnxruntime as ort

import onnxruntime_ep_vulkan as vulkan
from benchmarks.checks import PRECISIONS
from onnxruntime_ep_vulkan._cli.model_arguments import add_option_argument

ROWS = ["resnet50-1", "resnet50-32", "mobilenetv2-1", "bert-1", "bert-32", "vit-1"]
LANGUAGE_ROWS = ["smollm2-fp16", "llama-fp16", "llama-int4", "llama-int4-4096", "llama-int4-genai", "llama-int4-prompt"]
SUITES = ["latency", "shapes", "language"]
APPLICATIONS = [
    *("whisper-encoder", "whisper-encoder-float16", "whisper-step", "whisper-step-merged"),
    *("detr", "maskrcnn", "efficientdet", "upscaler", "unet"),
]
PRETRAINED_APPLICATIONS = ["ocr-detect", "ocr-read", "magika", "minilm-int8", "piper"]


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("benchmarks", description=__doc__, formatter_class=argparse.RawTextHelpFormatter)

    def add_list(flag: str, choices: list[str], default: list[str], meaning: str, nargs: str = "+") -> None:
        text = f"{meaning}: {' '.join(choices)} (default: {'all' if default == choices else ' '.join(default)})"
        parser.add_argument(flag, nargs=nargs, choices=choices, default=default, metavar="NAME", help=text)

    add_list("--suites", [*SUITES, "start", "applications"], SUITES, "benchmarks")
    add_list("--rows", ROWS, ROWS, "model and batch size")
    add_list("--language-rows", LANGUAGE_ROWS, LANGUAGE_ROWS, "alone, these select that suite")
    add_list("--applications", APPLICATIONS + PRETRAINED_APPLICATIONS, APPLICATIONS, "rows of that suite")
    types = ["float16", "float32"]
    add_list("--types", list(PRECISIONS), types, "mixed is a float32 file with precision=fp16")
    add_list("--peers", ["cuda", "cpu"], ["cuda", "cpu"], "none or more of", nargs="*")
    add_option_argument(parser)
    parser.add_argument("--seconds", type=float, default=0.3, help="how long to time each case (default: %(default)s)")
    parser.add_argument(
        "--profile",
        nargs="?",
        const="dispatches",
        choices=["dispatches", "kernels"],
        help="print GPU times by dispatch, or only by kernel",
    )
    parser.add_argument(
        "--check-barriers", action="store_true", help="require the same bits as with a barrier everywhere"
    )
    parser.add_argument("--export-only", action="store_true", help="write the models and stop; needs no device")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here; stdout gets Markdown")
    arguments = parser.parse_args()
    # A flag that was not given leaves the very list that is its default.
    if arguments.suites is SUITES:
        others_chosen = arguments.rows is not ROWS or arguments.types is not types
        if arguments.language_rows is not LANGUAGE_ROWS:
            arguments.suites = SUITES if others_chosen else ["language"]
        elif others_chosen or all(device.id is None or device.type == "software" for device in vulkan.devices()):
            arguments.suites = ["latency", "shapes"]
    return arguments


def main() -> int:
    arguments = _parse()
    # PyTorch takes seconds to import, which --help and a mistyped argument need not wait for.
    from benchmarks import catalogue, cuda_graph, language, latency, shapes, start
    from benchmarks.applications import suite as applications

    modules = {"latency": latency, "shapes": shapes, "language": language, "start": start, "applications": applications}
    suites = {name: modules[name] for name in arguments.suites}
    files = [file for suite in suites.values() for file in suite.model_files(arguments)]
    if arguments.export_only:
        catalogue.export_missing(files)
        if "language" in suites:
            language.build_missing(arguments)
        return 0

    try:
        device = vulkan.devices()[int(vulkan.provider(**dict(arguments.option))[1]["device_id"])]
    except (RuntimeError, ValueError) as error:
        sys.exit(f"benchmarks: {error}")
    catalogue.export_missing(files)
    if "cuda" in arguments.peers and not cuda_graph.available():
        print("PyTorch finds no CUDA device: leaving its column out", file=sys.stderr)
        arguments.peers = [peer for peer in arguments.peers if peer != "cuda"]

    versions = f"ONNX Runtime {ort.__version__}, PyTorch {importlib.metadata.version('torch')}"
    setup = f"{device.name} ({device.driver}), {os.cpu_count()} CPU threads, {versions}"
    print(setup, flush=True)
    results: dict[str, Any] = {"setup": setup, "options": dict(arguments.option)}
    failed = False
    for name, suite in suites.items():
        results[name] = []
        for result in suite.run(arguments):
            results[name].append(result)
            for failure in result["failures"]:
                print(f"FAILED: {failure}", file=sys.stderr)
                failed = True
            if arguments.json:  # After each case, so that an interrupted run keeps what it measured.
                arguments.json.write_text(json.dumps(results, indent=1))
        print(f"\n{suite.describe(results[name], arguments)}", flush=True)
    return int(failed)
