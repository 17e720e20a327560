"""Time a model from host arrays to host arrays, then profile each dispatch."""

import argparse
import dataclasses
import json
import math
import time
from typing import Any

from .._measure import dispatches, measure, open_session, time_call, warm_reports
from .._provider import provider
from .._registration import register
from .._tables import dispatch_table, kernel_table, table
from .model_arguments import (
    add_model_arguments,
    describe_feeds,
    input_lines,
    load_arrays,
    make_feeds,
    noting_made_up,
    require_model,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("--seconds", type=float, default=1.0, help="how long to time runs (default: %(default)s)")


def run(arguments: argparse.Namespace) -> int:
    require_model(arguments)
    if not 0 <= arguments.seconds < math.inf:
        raise ValueError("--seconds must be zero or a positive number")
    options = dict(arguments.option)
    result, feeds = _time(arguments, {key: value for key, value in options.items() if key != "report_path"})
    _, result["report"] = warm_reports(arguments.model, options, feeds, cpu_fallback=True)
    print(json.dumps(result, indent=2) if arguments.json else _describe(result))
    return 0


def _time(arguments: argparse.Namespace, options: dict[str, str]) -> tuple[dict[str, Any], dict[str, Any]]:
    given = load_arrays(arguments.inputs)
    # Importing the runtime and listing the devices are no part of loading a model.
    provider(**options)
    register()
    start = time.perf_counter()
    session = open_session(arguments.model, options, cpu_fallback=True)
    load_ms = (time.perf_counter() - start) * 1e3
    feeds = make_feeds(session.get_inputs(), dict(arguments.shape), given)
    with noting_made_up(session.get_inputs(), feeds, given):
        first_run_ms = time_call(lambda: session.run(None, feeds))
    result = {
        "inputs": describe_feeds(feeds),
        "load_ms": load_ms,
        "first_run_ms": first_run_ms,
        "latency": dataclasses.asdict(measure(lambda: session.run(None, feeds), arguments.seconds)),
    }
    return result, feeds


def _describe(result: dict[str, Any]) -> str:
    report, latency = result["report"], result["latency"]
    memory = {name: f"{size / 2**20:.1f} MiB" for name, size in report["memory"].items()}
    lines = [
        f"device   {report['device']['name']}",
        *input_lines(result["inputs"]),
        f"start    {result['load_ms']:.0f} ms to load, {result['first_run_ms']:.1f} ms for the first run",
        "latency  {median_ms:.3f} ms median, {min_ms:.3f} min, {p90_ms:.3f} p90, of {runs} runs".format(**latency),
        f"memory   {memory['weights']} of weights, {memory['scratch']} of scratch",
    ]
    sections = ["\n".join(lines)]
    if report["declined"]:
        rows = [[each["node"], each["op"], each["reason"]] for each in report["declined"]]
        sections.append(table(["left to the CPU", "operator", "reason"], rows))
    if work := dispatches(report):
        sections += [dispatch_table(work), kernel_table(work)]
    return "\n\n".join(sections)
