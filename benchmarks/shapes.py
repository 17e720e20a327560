"""What a new input size costs: all-MiniLM-L6-v2's shapes, with free batch and sequence sizes."""

import argparse
import functools
import json
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.catalogue import ModelFile
from benchmarks.checks import PRECISIONS, checked_error, cpu_session
from benchmarks.networks import Feeds, tokens
from onnxruntime_ep_vulkan._measure import open_session, time_call
from onnxruntime_ep_vulkan._tables import table

Result = dict[str, Any]

# (batch, sequence). No unseen batch or sequence size occurs in the warm-up.
_WARM_UP = [(batch, length) for batch in (1, 2, 4, 8, 16, 32) for length in (8, 16, 32, 64, 128, 256)]
_UNSEEN = [(3, 11), (5, 23), (7, 40), (3, 200), (12, 77), (6, 129), (24, 19), (9, 96), (20, 150), (31, 53), (27, 251)]
_VOCABULARY = 30522
_REPEATS = 5


def model_files(arguments: argparse.Namespace) -> list[ModelFile]:
    return [_file(dtype) for dtype in ("float32", *(PRECISIONS[name].file_dtype for name in arguments.types))]


def run(arguments: argparse.Namespace) -> Iterator[Result]:
    warm_up, unseen = ([tokens(*size, _VOCABULARY) for size in sizes] for sizes in (_WARM_UP, _UNSEEN))
    reference = cpu_session(_file("float32").path)
    expected = [reference.run(None, feeds)[0] for feeds in unseen]
    for name in arguments.types:
        print(f"new sizes in {name}", file=sys.stderr)
        precision = PRECISIONS[name]
        model = _file(precision.file_dtype).path
        options = precision.options | dict(arguments.option)
        result: Result = {"type": name, "failures": []}
        try:
            sizes, outputs, counts = _measure(model, options, warm_up, unseen)
            errors = [checked_error(*pair, precision.tolerance) for pair in zip(outputs, expected, strict=True)]
            result |= {"sizes": sizes, "error": max(errors), "counts": counts}
        except Exception as error:
            result["failures"].append(f"new sizes in {name}: {error}")
        yield result


def _file(dtype: str) -> ModelFile:
    return ModelFile("minilm", None, dtype)


def _measure(
    model: Path, options: dict[str, str], warm_up: list[Feeds], unseen: list[Feeds]
) -> tuple[list[Result], list[Any], dict[str, int]]:
    """Each unseen size's first run against its later ones, its output, and what those sizes add to the report's counts.

    A report slows its session down, so a second one is timed. The sessions share the device's pipelines, and the
    report counts those for the whole device, so it must be open while the timed session meets the new sizes.
    """
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        counted = open_session(model, options | {"report_path": str(report)}, cpu_fallback=False)
        timed = open_session(model, options, cpu_fallback=False)
        for feeds in warm_up:
            timed.run(None, feeds)
            counted.run(None, feeds)
        before = json.loads(report.read_text())["counts"]
        sizes, outputs = [], []
        for feeds in unseen:
            run_once = functools.partial(timed.run, None, feeds)
            first, *later = (time_call(run_once) for _ in range(1 + _REPEATS))
            sizes.append({"size": feeds["input_ids"].shape, "first_ms": first, "seen_ms": statistics.median(later)})
            outputs.append(run_once()[0])
        for feeds in unseen:
            counted.run(None, feeds)
        after = json.loads(report.read_text())["counts"]
        del counted
    return sizes, outputs, {name: after[name] - count for name, count in before.items()}


def describe(results: list[Result], _arguments: argparse.Namespace) -> str:
    counted = ["compiles", "pipelines", "plans", "allocations"]
    rows = []
    for result in (each for each in results if "sizes" in each):
        extra = [size["first_ms"] - size["seen_ms"] for size in result["sizes"]]
        times = (statistics.median(size["seen_ms"] for size in result["sizes"]), statistics.median(extra), max(extra))
        counts = [result["counts"][name] for name in counted]
        rows.append([result["type"], *(f"{time:.3f}" for time in times), *counts, f"{result['error']:.1e}"])
    header = [
        "type",
        "seen ms",
        "median extra ms",
        "worst extra ms",
        *(f"new {name}" for name in counted),
        "relative error",
    ]
    return f"## MiniLM at {len(_UNSEEN)} unseen sizes, after a warm-up at {len(_WARM_UP)}\n\n{table(header, rows)}"
