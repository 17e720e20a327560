"""Show what runs on the GPU, what does not and why, the copies between them, what was fused, and device memory."""

import argparse
import collections
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .._measure import Report, dispatches, open_session, read_report, report_file
from .._runs import runner
from .._tables import abridged, table
from .failures import describe_failure
from .model_arguments import add_model_arguments, describe_feeds, input_lines
from .subjects import Result, Subject, examine

_MOST_FUSIONS = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    return examine(arguments, _explain, _describe)


def _explain(subject: Subject) -> Result:
    with report_file(subject.options) as path:
        if path.is_file():
            path.unlink()  # After a failure, it would pass for this model's.
        result: Result = {"inputs": {}, "copies": [], "fusions": [], "submissions": None}
        try:
            _run_twice(subject, path, result)
        except Exception as error:
            # Loading may fail too after the nodes were placed, as when the CPU provider lacks a declined operator.
            report = read_report(path) if path.is_file() else {}
            if not (report.get("subgraphs") or report.get("declined")):
                raise
            result |= {"report": report, "error": describe_failure(error)}
    return result


def _run_twice(subject: Subject, report_path: Path, result: Result) -> None:
    """Fills in `result` as far as it gets. The first run also uploads and packs weights."""
    options = subject.options | {"report_path": str(report_path)}
    session = open_session(subject.path, options, cpu_fallback=True, quiet=True)
    feeds = subject.feeds(session)
    result["inputs"] = describe_feeds(session.get_inputs(), feeds)
    run_model = runner(session, feeds)
    with subject.first_run(session, feeds):
        run_model()
    first = read_report(report_path)
    outputs = dict(zip((each.name for each in session.get_outputs()), run_model(), strict=True))
    report = read_report(report_path)
    result |= {
        "copies": list(_copies(report, feeds, outputs)),
        "fusions": _fusions(report),
        "submissions": report["counts"]["submissions"] - first["counts"]["submissions"],
        "report": report,
    }


def _copies(report: Report, feeds: dict[str, Any], results: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The tensors that are made on one side and read on the other, each once."""
    subgraphs, control = report["subgraphs"], report["control"]
    tensors = {
        name: {"type": str(array.dtype), "shape": list(array.shape), "bytes": array.nbytes}
        for name, array in (feeds | results).items()
        if isinstance(array, np.ndarray)
    }
    tensors |= {tensor["name"]: tensor for each in subgraphs for tensor in each["inputs"] + each["outputs"]}
    # What each user of the device reads and writes there.
    users = [([x["name"] for x in each["inputs"]], [x["name"] for x in each["outputs"]]) for each in subgraphs]
    users += [(each["device_reads"], each["device_writes"]) for each in control]
    host_uses = dict.fromkeys(results, "model output")
    host_uses |= {name: f"read by {each['node']}" for each in control for name in each["host_reads"]}
    host_uses |= {name: f"read by {each['node']}" for each in reversed(report["declined"]) for name in each["reads"]}
    on_device = {name for _, writes in users for name in writes}
    each_turn = {name for each in control for name in each["each_turn"]}

    def copy(name: str, to: str, why: str) -> dict[str, Any]:
        # No subgraph sees a tensor that passes straight between the CPU provider and a Loop.
        known = tensors.get(name, {"type": None, "shape": None, "bytes": None})
        return {"name": name, **known, "to": to, "why": why, "each_turn": name in each_turn}

    for reads, writes in users:
        for name in reads:
            if name not in on_device:
                on_device.add(name)
                yield copy(name, "device", "model input" if name in feeds else "from the CPU")
        yield from (copy(name, "host", host_uses[name]) for name in writes if name in host_uses)


def _copy_row(copy: dict[str, Any]) -> list[Any]:
    size = ["?", "?"] if copy["bytes"] is None else [f"{copy['type']} {copy['shape']}", copy["bytes"]]
    return [copy["name"], copy["to"], *size, copy["why"] + (", each turn" if copy["each_turn"] else "")]


def _fusions(report: Report) -> list[dict[str, Any]]:
    """The dispatches that compute several nodes, grouped by kernel family and operators, the commonest first."""
    groups = collections.defaultdict(list)
    for dispatch in dispatches(report):
        if len(dispatch["nodes"]) > 1:
            groups[dispatch["kernel"].partition("/")[0], tuple(dispatch["ops"])].append(dispatch["nodes"])
    ordered = sorted(groups.items(), key=lambda item: -len(item[1]))
    return [{"kernel": kernel, "ops": ops, "count": len(all_), "first": all_[0]} for (kernel, ops), all_ in ordered]


def _describe(result: Result) -> str:
    report, fusions = result["report"], result["fusions"]
    subgraphs, declined = report["subgraphs"], report["declined"]
    nodes = sum(each["nodes"] for each in subgraphs) + sum(each["on_device"] for each in report["control"])
    memory = {name: f"{size / 2**20:.1f} MiB" for name, size in report["memory"].items()}
    work = f"dispatches: {len(dispatches(report))}, submissions a run: {result['submissions']}"
    lines = [
        f"device   {report['device']['name']}",
        *input_lines(result["inputs"]),
        f"GPU      nodes: {nodes}, subgraphs: {len(subgraphs)}, {'no run succeeded' if 'error' in result else work}",
        f"CPU      nodes: {len(declined)}",
        "memory   {weights} of weights, {scratch} of scratch, {device_peak} on the device at most".format(**memory),
    ]
    tables = [
        (["left to the CPU", "operator", "reason"], [[each["node"], each["op"], each["reason"]] for each in declined]),
        (["copied", "to", "type", "bytes", "why"], [_copy_row(each) for each in result["copies"]]),
        (
            ["fused", "kernel", "times", "first ends at"],
            [[abridged(x["ops"], 10, "+"), x["kernel"], x["count"], x["first"][-1]] for x in fusions[:_MOST_FUSIONS]],
        ),
    ]
    sections = ["\n".join(lines), *(table(header, rows) for header, rows in tables if rows)]
    if len(fusions) > _MOST_FUSIONS:
        sections.append(f"--json lists {len(fusions) - _MOST_FUSIONS} more kinds of fusion.")
    return "\n\n".join(sections)
