"""The latency of whole models, host array to host array, beside PyTorch's CUDA graph and the CPU provider."""

import argparse
import functools
import statistics
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from benchmarks import catalogue, cuda_graph
from benchmarks.catalogue import ModelFile
from benchmarks.checks import PRECISIONS, Precision, checked_error, cpu_session
from benchmarks.networks import Feeds, cast
from onnxruntime_ep_vulkan._measure import dispatches, measure, open_session, profile, time_call
from onnxruntime_ep_vulkan._tables import dispatch_table, kernel_table, table

Result = dict[str, Any]

_CPU_RUNS = 3


def model_files(arguments: argparse.Namespace) -> list[ModelFile]:
    dtypes = ["float32", *(PRECISIONS[name].file_dtype for name in arguments.types)]
    return [_file(row, dtype) for row in arguments.rows for dtype in dtypes]


def run(arguments: argparse.Namespace) -> Iterator[Result]:
    """A result for each row and type. One side's failure is listed under "failures", and the rest goes on."""
    for row in arguments.rows:
        file = _file(row, "float32")
        network = catalogue.network(file.network)
        feeds = network.feeds(file.batch)
        expected, cpu_ms = _on_cpu(file.path, feeds, timed="cpu" in arguments.peers)
        for name in arguments.types:
            print(f"{row} in {name}", file=sys.stderr)
            precision = PRECISIONS[name]
            model = _file(row, precision.file_dtype).path
            case = (cast(feeds, precision.file_dtype), expected, precision, arguments)
            sides: dict[str, Callable[[], Result]] = {"vulkan": functools.partial(_on_vulkan, model, *case)}
            if "cuda" in arguments.peers:
                sides["cuda"] = functools.partial(_on_cuda, network.module, *case)
            result: Result = {"row": row, "type": name, "cpu_float32_ms": cpu_ms, "failures": []}
            for side, measure_side in sides.items():
                try:
                    result |= measure_side()
                except Exception as error:
                    result["failures"].append(f"{row} in {name} on {side}: {error}")
            yield result


def _file(row: str, dtype: str) -> ModelFile:
    network, batch = row.split("-")
    return ModelFile(network, int(batch), dtype)


def _on_cpu(model: Path, feeds: Feeds, *, timed: bool) -> tuple[NDArray[Any], float | None]:
    run_once = functools.partial(cpu_session(model).run, None, feeds)
    expected = run_once()[0]
    return expected, statistics.median(time_call(run_once) for _ in range(_CPU_RUNS)) if timed else None


def _on_cuda(
    module: Any, feeds: Feeds, expected: NDArray[Any], precision: Precision, arguments: argparse.Namespace
) -> Result:
    replay = cuda_graph.capture(module, feeds, precision.product_dtype)
    error = checked_error(replay(), expected, precision.tolerance)
    return {"cuda_error": error, "cuda_ms": measure(replay, arguments.seconds).median_ms}


def _on_vulkan(
    model: Path, feeds: Feeds, expected: NDArray[Any], precision: Precision, arguments: argparse.Namespace
) -> Result:
    options = precision.options | dict(arguments.option)
    run_once = functools.partial(open_session(model, options, cpu_fallback=False).run, None, feeds)
    output = run_once()[0]
    result: Result = {"error": checked_error(output, expected, precision.tolerance)}
    result["vulkan_ms"] = measure(run_once, arguments.seconds).median_ms
    if run_once()[0].tobytes() != output.tobytes():
        raise ValueError("the last run's bits differ from the first's")
    if arguments.check_barriers:
        debug = ",".join(filter(None, [options.get("debug"), "barrier_everywhere"]))
        serial = open_session(model, options | {"debug": debug}, cpu_fallback=False).run(None, feeds)[0]
        if serial.tobytes() != output.tobytes():
            raise ValueError("the bits differ from those with a barrier everywhere")
        result["same_bits"] = True
    if arguments.profile:
        result["dispatches"] = dispatches(profile(model, options, feeds, cpu_fallback=False))
        result["khr_share"] = _khr_share(result["dispatches"])
    return result


def _khr_share(work: list[dict[str, Any]]) -> float:
    """The share of the FLOPs of products and attention that runs on cooperative matrices."""
    products = [each for each in work if each["kernel"].startswith(("product.", "attention."))]
    total = sum(each["flops"] for each in products)
    return sum(each["flops"] for each in products if ".khr" in each["kernel"]) / total if total else 0.0


def describe(results: list[Result], arguments: argparse.Namespace) -> str:
    columns = {
        "row": ("model-batch", "{}"),
        "type": ("type", "{}"),
        "vulkan_ms": ("Vulkan ms", "{:.3f}"),
        "cuda_ms": ("CUDA graph ms", "{:.3f}"),
        "ratio": ("ratio", "{:.2f}"),
        "cpu_float32_ms": ("CPU float32 ms", "{:.1f}"),
        "error": ("relative error", "{:.1e}"),
        "khr_share": ("FLOPs on matrices", "{:.1%}"),
        "same_bits": ("same bits with all barriers", "yes"),
    }
    rows = [
        each | {"ratio": each["vulkan_ms"] / each["cuda_ms"]} if {"vulkan_ms", "cuda_ms"} <= each.keys() else each
        for each in results
    ]
    shown = {key: column for key, column in columns.items() if any(row.get(key) is not None for row in rows)}
    cells = [
        ["" if row.get(key) is None else text.format(row[key]) for key, (_, text) in shown.items()] for row in rows
    ]
    sections = []
    for each in results:
        if work := each.get("dispatches"):
            sections.append(f"### {each['row']} in {each['type']}")
            sections += [dispatch_table(work)] if arguments.profile == "dispatches" else []
            sections.append(kernel_table(work))
    return "\n\n".join([*sections, "## Median latency", table([title for title, _ in shown.values()], cells)])
