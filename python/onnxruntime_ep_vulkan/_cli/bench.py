"""Time a model from host arrays to host arrays, then profile each dispatch."""

import argparse
import dataclasses
import math
import time

from .._measure import Feeds, dispatches, measure, open_session, time_call, warm_reports
from .._provider import provider
from .._runs import runner
from .._tables import dispatch_table, kernel_table, table
from .model_arguments import add_model_arguments, describe_feeds, input_lines
from .subjects import Result, Subject, examine


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("--seconds", type=float, default=1.0, help="how long to time runs (default: %(default)s)")


def run(arguments: argparse.Namespace) -> int:
    if not 0 <= arguments.seconds < math.inf:
        raise ValueError("--seconds must be zero or a positive number")
    return examine(arguments, lambda subject: _bench(subject, arguments.seconds), _describe)


def _bench(subject: Subject, seconds: float) -> Result:
    result, feeds = _time(subject, seconds)
    _, result["report"] = warm_reports(subject.path, subject.options, feeds, cpu_fallback=True)
    return result


def _time(subject: Subject, seconds: float) -> tuple[Result, Feeds]:
    options = {key: value for key, value in subject.options.items() if key != "report_path"}
    provider(**options)  # Importing the runtime and listing the devices are no part of loading a model.
    start = time.perf_counter()
    session = open_session(subject.path, options, cpu_fallback=True)
    load_ms = (time.perf_counter() - start) * 1e3
    feeds = subject.feeds(session)
    run_model = runner(session, feeds)
    with subject.first_run(session, feeds):
        first_run_ms = time_call(run_model)
    result = {
        "inputs": describe_feeds(session.get_inputs(), feeds),
        "load_ms": load_ms,
        "first_run_ms": first_run_ms,
        "latency": dataclasses.asdict(measure(run_model, seconds)),
    }
    return result, feeds


def _describe(result: Result) -> str:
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
