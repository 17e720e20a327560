"""The rate of single large products and attentions in float16, from the GPU's own clock."""

import argparse
import statistics
from collections.abc import Callable, Iterator

import numpy as np

from benchmarks.catalogue import ModelFile
from benchmarks.checks import PRECISIONS, checked_error, cpu_session
from benchmarks.columns import Result, remarks, result_table
from onnxruntime_ep_vulkan._layers import Layers
from onnxruntime_ep_vulkan._measure import dispatches, open_session, read_report, report_file

_RUNS = 9


def _attention(heads: int, features: int) -> Callable[[Layers, int], str]:
    def build(g: Layers, size: int) -> str:
        queries, keys, values = (g.input(1, heads, size, features) for _ in range(3))
        return g.attention(queries, keys, values, features)

    return build


ROWS: dict[str, Callable[[Layers, int], str]] = {
    "product": lambda g, size: g.linear(g.input(size, size), size, size),
    "attention, 16 heads of 64": _attention(16, 64),
    "attention, 16 heads of 128": _attention(16, 128),
}


def model_files(_arguments: argparse.Namespace) -> list[ModelFile]:
    return []


def _measure(build: Callable[[Layers, int], str], arguments: argparse.Namespace) -> Result:
    half, exact, options = Layers(np.float16), Layers(np.float32), dict(arguments.option)
    for layers in (half, exact):
        build(layers, arguments.size)
    expected = cpu_session(exact.serialize()).run(None, exact.feeds)[0]
    with report_file(options) as path:
        session = open_session(half.serialize(), options | {"report_path": str(path)}, cpu_fallback=False)
        error = checked_error(session.run(None, half.feeds)[0], expected, PRECISIONS["float16"].tolerance)
        times = []
        for _ in range(_RUNS):
            session.run(None, half.feeds)
            work = dispatches(read_report(path))
            times.append(sum(each["time_us"] for each in work))
        del session
    time_us, kernels = statistics.median(times), " ".join(each["kernel"] for each in work)
    rate = sum(each["flops"] for each in work) / time_us / 1e6
    return {"us": time_us, "tflops": rate, "error": error, "kernels": kernels}


def run(arguments: argparse.Namespace) -> Iterator[Result]:
    for name, build in ROWS.items():
        result: Result = {"row": name, "failures": []}
        try:
            result |= _measure(build, arguments)
        except Exception as error:
            result["failures"].append(f"{name}: {error}")
        yield result


def describe(results: list[Result], arguments: argparse.Namespace) -> str:
    columns = {
        "row": ("operation", "{}"),
        "us": ("us", "{:.0f}"),
        "tflops": ("TFLOP/s", "{:.1f}"),
        "error": ("relative error", "{:.1e}"),
        "kernels": ("kernels", "{}"),
    }
    return "\n\n".join(
        [f"## Arithmetic at a size of {arguments.size}", result_table(columns, results), *remarks(results)]
    )
