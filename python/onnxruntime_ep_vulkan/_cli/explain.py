"""Show what runs on the GPU, what does not and why, the copies between them, what was fused, and device memory."""

import argparse
import collections
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._measure import Report, dispatches, open_session
from .._tables import abridged, table
from .model_arguments import add_model_arguments, describe_feeds, load_arrays, make_feeds, require_model

_MOST_FUSIONS = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    require_model(arguments)
    given, options = load_arrays(arguments.inputs), dict(arguments.option)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(options.get("report_path") or Path(folder, "report.json"))
        session = open_session(arguments.model, {**options, "report_path": str(path)}, cpu_fallback=True, quiet=True)
        feeds = make_feeds(session.get_inputs(), dict(arguments.shape), given)
        reports = []
        for _ in range(2):  # The first run also uploads and packs weights.
            session.run(None, feeds)
            reports.append(json.loads(path.read_text(encoding="utf-8")))
        outputs = {each.name for each in session.get_outputs()}
        del session
    first, report = reports
    result = {
        "inputs": describe_feeds(feeds),
        "copies": list(_copies(report, set(feeds), outputs)),
        "fusions": _fusions(report),
        "submissions": report["counts"]["submissions"] - first["counts"]["submissions"],
        "report": report,
    }
    print(json.dumps(result, indent=2) if arguments.json else _describe(result))
    return 0


def _copies(report: Report, inputs: set[str], outputs: set[str]) -> Iterator[dict[str, Any]]:
    """The tensors that cross between host and device, each once. Those in a Loop's body cross at every step."""
    readers = {name: each["node"] for each in reversed(report["declined"]) for name in each["reads"]}
    on_device = {tensor["name"] for subgraph in report["subgraphs"] for tensor in subgraph["outputs"]}
    passed_on = {tensor["name"] for subgraph in report["subgraphs"] for tensor in subgraph["inputs"]}
    for subgraph in report["subgraphs"]:
        for tensor in subgraph["inputs"]:
            if tensor["name"] not in on_device:
                on_device.add(tensor["name"])
                yield {**tensor, "to": "device", "why": "model input" if tensor["name"] in inputs else "from the CPU"}
        for tensor in subgraph["outputs"]:
            if tensor["name"] in readers:
                yield {**tensor, "to": "host", "why": f"read by {readers[tensor['name']]}"}
            elif tensor["name"] in outputs:
                yield {**tensor, "to": "host", "why": "model output"}
            elif tensor["name"] not in passed_on:
                yield {**tensor, "to": "host", "why": "result of a body"}


def _fusions(report: Report) -> list[dict[str, Any]]:
    """The dispatches that compute several nodes, grouped by kernel family and operators, the commonest first."""
    groups = collections.defaultdict(list)
    for dispatch in dispatches(report):
        if len(dispatch["nodes"]) > 1:
            groups[dispatch["kernel"].split()[0], tuple(dispatch["ops"])].append(dispatch["nodes"])
    ordered = sorted(groups.items(), key=lambda item: -len(item[1]))
    return [{"kernel": kernel, "ops": ops, "count": len(all_), "first": all_[0]} for (kernel, ops), all_ in ordered]


def _describe(result: dict[str, Any]) -> str:
    report, fusions = result["report"], result["fusions"]
    subgraphs, declined = report["subgraphs"], report["declined"]
    memory = {name: f"{size / 2**20:.1f} MiB" for name, size in report["memory"].items()}
    lines = [
        f"device   {report['device']['name']}",
        *(f"input    {name}: {each['type']} {list(each['shape'])}" for name, each in result["inputs"].items()),
        f"GPU      nodes: {sum(each['nodes'] for each in subgraphs)}, subgraphs: {len(subgraphs)}, "
        f"dispatches: {len(dispatches(report))}, submissions a run: {result['submissions']}",
        f"CPU      nodes: {len(declined)}",
        "memory   {weights} of weights, {scratch} of scratch, {device_peak} on the device at most".format(**memory),
    ]
    tables = [
        (["left to the CPU", "operator", "reason"], [[each["node"], each["op"], each["reason"]] for each in declined]),
        (
            ["copied", "to", "type", "bytes", "why"],
            [[x["name"], x["to"], f"{x['type']} {x['shape']}", x["bytes"], x["why"]] for x in result["copies"]],
        ),
        (
            ["fused", "kernel", "times", "first ends at"],
            [[abridged(x["ops"], 10, "+"), x["kernel"], x["count"], x["first"][-1]] for x in fusions[:_MOST_FUSIONS]],
        ),
    ]
    sections = ["\n".join(lines), *(table(header, rows) for header, rows in tables if rows)]
    if len(fusions) > _MOST_FUSIONS:
        sections.append(f"--json lists {len(fusions) - _MOST_FUSIONS} more kinds of fusion.")
    return "\n\n".join(sections)
