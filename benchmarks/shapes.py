"""What a new input size costs: all-MiniLM-L6-v2's shapes, at random batch and sequence sizes."""

import argparse
import functools
import json
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.catalogue import ModelFile
from benchmarks.checks import PRECISIONS, checked_error, cpu_session
from benchmarks.columns import remarks, result_table
from benchmarks.networks import Feeds, tokens
from onnxruntime_ep_vulkan._measure import open_session, time_call

Result = dict[str, Any]

_WARM_UP, _BATCHES = 20, 200
_SMALLEST, _LARGEST = (1, 4), (32, 256)
_VOCABULARY = 30522
_REPEATS = 3
# The CPU provider checks one batch in so many.
_CHECKED_STRIDE = 20


def model_files(arguments: argparse.Namespace) -> list[ModelFile]:
    return [_file(dtype) for dtype in ("float32", *(PRECISIONS[name].file_dtype for name in arguments.types))]


def run(arguments: argparse.Namespace) -> Iterator[Result]:
    drawn = np.random.default_rng(0).integers(_SMALLEST, _LARGEST, (_WARM_UP + _BATCHES, 2), endpoint=True)
    batches = [tokens(batch, length, _VOCABULARY) for batch, length in drawn.tolist()]
    warm_up, later = batches[:_WARM_UP], batches[_WARM_UP:]
    reference = cpu_session(_file("float32").path)
    expected = [reference.run(None, feeds)[0] for feeds in later[::_CHECKED_STRIDE]]
    for name in arguments.types:
        print(f"new sizes in {name}", file=sys.stderr)
        precision = PRECISIONS[name]
        model = _file(precision.file_dtype).path
        options = precision.options | dict(arguments.option)
        result: Result = {"type": name, "failures": []}
        try:
            sizes, outputs, counts = _measure(model, options, warm_up, later)
            errors = [checked_error(*pair, precision.tolerance) for pair in zip(outputs, expected, strict=True)]
            result |= {"sizes": sizes, "error": max(errors), "counts": counts}
        except Exception as error:
            result["failures"].append(f"new sizes in {name}: {error}")
        yield result


def _file(dtype: str) -> ModelFile:
    return ModelFile("minilm", None, dtype)


def _measure(
    model: Path, options: dict[str, str], warm_up: list[Feeds], later: list[Feeds]
) -> tuple[list[Result], list[Any], dict[str, int]]:
    """Each unseen size's first run against its next ones, some outputs, and what the later batches add to the counts.

    A report slows its session down, so a second one is timed. The sessions share the device's pipelines, and the
    report counts those for the whole device, so it must be open while the timed session meets the new sizes.
    """
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        options = options | {"cache_dir": folder}
        counted = open_session(model, options | {"report_path": str(report)}, cpu_fallback=False)
        timed = open_session(model, options, cpu_fallback=False)
        for feeds in warm_up:
            timed.run(None, feeds)
            counted.run(None, feeds)
        before = json.loads(report.read_text())["counts"]
        sizes, seen = [], {feeds["input_ids"].shape for feeds in warm_up}
        for feeds in later:
            run_once, size = functools.partial(timed.run, None, feeds), feeds["input_ids"].shape
            first, *again = (time_call(run_once) for _ in range(1 + _REPEATS))
            if size not in seen:
                sizes.append({"size": size, "first_ms": first, "seen_ms": statistics.median(again)})
            seen.add(size)
        outputs = [timed.run(None, feeds)[0] for feeds in later[::_CHECKED_STRIDE]]
        for feeds in later:
            counted.run(None, feeds)
        after = json.loads(report.read_text())["counts"]
        del counted, timed, run_once
    return sizes, outputs, {name: after[name] - count for name, count in before.items()}


def describe(results: list[Result], _arguments: argparse.Namespace) -> str:
    rows = []
    for result in (each for each in results if "sizes" in each):
        extra = [size["first_ms"] - size["seen_ms"] for size in result["sizes"]]
        times = dict(zip(("median", "p95", "worst"), np.percentile(extra, [50, 95, 100]), strict=True))
        seen = statistics.median(size["seen_ms"] for size in result["sizes"])
        rows.append(result | result["counts"] | times | {"unseen": len(extra), "seen": seen})
    columns = {
        "type": ("type", "{}"),
        "unseen": ("unseen sizes", "{}"),
        "seen": ("seen ms", "{:.3f}"),
        "median": ("median extra ms", "{:.3f}"),
        "p95": ("95th percentile", "{:.3f}"),
        "worst": ("worst", "{:.3f}"),
        **{name: (f"new {name}", "{}") for name in ("compiles", "pipelines", "plans", "allocations")},
        "error": ("relative error", "{:.1e}"),
    }
    title = f"## MiniLM on {_BATCHES} batches of random size, after a warm-up on {_WARM_UP}"
    return "\n\n".join([title, result_table(columns, rows), *remarks(results)])
