"""The latency of the applications' models, host array to host array, beside the CPU provider."""

import argparse
import functools
import statistics
import sys
from collections.abc import Iterator
from typing import Any

from benchmarks.applications.cases import CASES, Case
from benchmarks.catalogue import ModelFile
from benchmarks.checks import checked_error, cpu_session
from benchmarks.networks import cast
from onnxruntime_ep_vulkan._measure import dispatches, measure, open_session, profile, time_call
from onnxruntime_ep_vulkan._tables import dispatch_table, kernel_table, table

Result = dict[str, Any]

_CPU_RUNS = 5
# A model that takes the CPU longer than this is timed there once.
_SLOW_MS = 1000


def model_files(arguments: argparse.Namespace) -> list[ModelFile]:
    """None is the catalogue's: a case exports its own model, so that one failure does not stop the others."""
    for name in arguments.applications if arguments.export_only else ():
        CASES[name]()
    return []


def run(arguments: argparse.Namespace) -> Iterator[Result]:
    for name in arguments.applications:
        print(name, file=sys.stderr)
        result: Result = {"name": name, "failures": []}
        try:
            result |= _measure(CASES[name](), arguments)
        except Exception as error:
            result["failures"].append(f"{name}: {error}")
        yield result


def _on_cpu(case: Case, *, timed: bool) -> tuple[Any, Result]:
    feeds = cast(case.feeds, "float32") if case.float32_model else case.feeds
    run_once = functools.partial(cpu_session(case.float32_model or case.model).run, None, feeds)
    expected = run_once()[case.compared]
    if not timed:
        return expected, {}
    times = [time_call(run_once)]
    while len(times) < _CPU_RUNS and times[0] < _SLOW_MS:
        times.append(time_call(run_once))
    return expected, {"cpu_ms": statistics.median(times)}


def _measure(case: Case, arguments: argparse.Namespace) -> Result:
    expected, result = _on_cpu(case, timed="cpu" in arguments.peers)
    options = dict(arguments.option)
    run_once = functools.partial(open_session(case.model, options, cpu_fallback=True, quiet=True).run, None, case.feeds)
    result["error"] = checked_error(run_once()[case.compared], expected, case.tolerance)
    result["vulkan_ms"] = measure(run_once, arguments.seconds).median_ms
    del run_once
    report = profile(case.model, options, case.feeds, cpu_fallback=True)
    result["on_cpu"] = sorted({each["op"] for each in report["declined"]})
    result["dispatch_count"] = len(dispatches(report))
    return result | ({"dispatches": dispatches(report)} if arguments.profile else {})


def describe(results: list[Result], arguments: argparse.Namespace) -> str:
    sections, rows = [], []
    for each in results:
        if work := each.get("dispatches"):
            sections.append(f"### {each['name']}")
            sections += [dispatch_table(work)] if arguments.profile == "dispatches" else []
            sections.append(kernel_table(work))
        if not each["failures"]:
            ours, cpu = each["vulkan_ms"], each.get("cpu_ms")
            times = [f"{ours:.3f}", *([f"{cpu:.1f}", f"{cpu / ours:.1f}x"] if cpu else ["", ""])]
            rows.append(
                [each["name"], *times, f"{each['error']:.1e}", each["dispatch_count"], " ".join(each["on_cpu"])]
            )
    header = ["application", "Vulkan ms", "CPU ms", "speed-up", "relative error", "dispatches", "on the CPU"]
    return "\n\n".join([*sections, "## Applications", table(header, rows)])
