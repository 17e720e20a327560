"""The latency of the applications' models, host array to host array, beside the CPU and WebGPU providers."""

import argparse
import functools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks import profiles, webgpu
from benchmarks.applications import published
from benchmarks.applications.case import Case
from benchmarks.applications.exported import CASES
from benchmarks.catalogue import ModelFile
from benchmarks.checks import checked_error, cpu_session
from benchmarks.columns import peer_columns, remarks, result_table, with_speeds
from benchmarks.networks import cast
from benchmarks.peer_process import median_ms
from onnxruntime_ep_vulkan._measure import open_session

Result = dict[str, Any]

# The CPU provider takes over a second for these, so only its second run is timed, which must be warm.
_TIMED_ONCE = ("maskrcnn", "upscaler", "unet", "kokoro")


def model_files(_arguments: argparse.Namespace) -> list[ModelFile]:
    """None is the catalogue's: see `exports`."""
    return []


def exports(arguments: argparse.Namespace) -> dict[str, Callable[[], None]]:
    # The UNet takes longest.
    names = sorted(arguments.applications, key=lambda name: name != "unet")
    return {name: functools.partial(_export, name, arguments.stripped) for name in names}


def _export(name: str, stripped: Path | None) -> None:
    _case(name, stripped)


def _case(name: str, stripped: Path | None) -> Case:
    return CASES[name]() if name in CASES else published.case(name, stripped)


def run(arguments: argparse.Namespace) -> Iterator[Result]:
    results, jobs = {}, {}
    for name in arguments.applications:
        print(name, file=sys.stderr)
        weights = "random" if name in CASES else published.weights(name, arguments.stripped)
        result: Result = {"row": name, "weights": weights, "failures": []}
        try:
            case = _case(name, arguments.stripped)
            expected, result["cpu_ms"] = _on_cpu(name, case, arguments)
            result["output"] = "x".join(map(str, expected[case.compared].shape))
            if "webgpu" in arguments.peers and not case.resident:
                jobs[name] = webgpu.Job(case.model, case.feeds, expected, case.tolerance, case.compared)
            _on_vulkan(case, expected[case.compared], arguments, result)
        except Exception as error:
            result["failures"].append(f"{name}: {error}")
        results[name] = result
        yield result
    # Last, so that a peer which upsets the GPU loses none of our figures.
    for name, figures in webgpu.measure_all(jobs, arguments.seconds, arguments.peer_limit).items():
        results[name] |= figures


def _on_cpu(name: str, case: Case, arguments: argparse.Namespace) -> tuple[Any, float | None]:
    feeds = cast(case.feeds, "float32") if case.float32_model else case.feeds
    session = cpu_session(case.float32_model or case.model, memory_pattern=name not in _TIMED_ONCE)
    run_once = functools.partial(session.run, None, feeds)
    return run_once(), median_ms(run_once, arguments.seconds) if "cpu" in arguments.peers else None


def _on_vulkan(case: Case, expected: Any, arguments: argparse.Namespace, result: Result) -> None:
    """A wrong output before or after the timed runs fails the row, whose time then shows only in its profile."""
    options = dict(arguments.option)
    session = open_session(case.model, options, cpu_fallback=True, quiet=True)
    run_once = _bound(session, case) if case.resident else functools.partial(session.run, None, case.feeds)
    first = run_once()[case.compared]
    result["vulkan_ms"] = median_ms(run_once, arguments.seconds)
    last = run_once()[case.compared]
    try:
        result["error"] = max(checked_error(output, expected, case.tolerance) for output in (first, last))
    except ValueError as error:
        result["failures"].append(f"{result['row']}: {error}")
    result |= profiles.profile(case.model, options, case.feeds, cpu_fallback=True)
    if not arguments.profile:
        del result["dispatches"]


def _bound(session: Any, case: Case) -> Callable[[], Any]:
    """Uploads the resident inputs once. The others, and all outputs, still cross in every run."""
    binding = session.io_binding()
    for name in case.resident:
        binding.bind_cpu_input(name, case.feeds[name])

    def run_once() -> Any:
        for name in case.feeds.keys() - case.resident:
            binding.bind_cpu_input(name, case.feeds[name])
        for output in session.get_outputs():
            binding.bind_output(output.name)
        session.run_with_iobinding(binding)
        return binding.copy_outputs_to_cpu()

    return run_once


def describe(results: list[Result], arguments: argparse.Namespace) -> str:
    columns = {
        "row": ("application", "{}"),
        "weights": ("weights", "{}"),
        "output": ("output", "{}"),
        "vulkan_ms": ("Vulkan ms", "{:.3f}"),
        **peer_columns(cpu="CPU", webgpu="WebGPU"),
        "error": ("relative error", "{:.1e}"),
        "dispatch_count": ("dispatches", "{}"),
        "on_cpu": ("on the CPU", "{}"),
    }
    rows = [with_speeds(each | {"vulkan_ms": None} if each["failures"] else each) for each in results]
    parts = [part for each in results for part in profiles.sections(each["row"], each, arguments.profile)]
    return "\n\n".join([*parts, "## Applications", result_table(columns, rows), *remarks(results)])
