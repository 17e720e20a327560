"""Show what runs on the GPU, what does not and why, the copies between them, what was fused, and device memory."""

import argparse
import collections
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._measure import Report, dispatches, open_session, report_file
from .._tables import abridged, table
from .model_arguments import (
    add_model_arguments,
    describe_feeds,
    input_lines,
    load_arrays,
    make_feeds,
    noting_made_up,
    require_model,
)

_MOST_FUSIONS = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    require_model(arguments)
    given, options = load_arrays(arguments.inputs), dict(arguments.option)
    with report_file(options) as path:
        session = open_session(arguments.model, {**options, "report_path": str(path)}, cpu_fallback=True, quiet=True)
        feeds = make_feeds(session.get_inputs(), dict(arguments.shape), given)
        reports = []
        for _ in range(2):  # The first run also uploads and packs weights.
            with noting_made_up(session.get_inputs(), feeds, given):
                arrays = session.run(None, feeds)
            reports.append(json.loads(path.read_text(encoding="utf-8")))
        results = {each.name: array for each, array in zip(session.get_outputs(), arrays, strict=True)}
        del session
    first, report = reports
    result = {
        "inputs": describe_feeds(feeds),
        "copies": list(_copies(report, feeds, results)),
        "fusions": _fusions(report),
        "submissions": report["counts"]["submissions"] - first["counts"]["submissions"],
        "report": report,
    }
    print(json.dumps(result, indent=2) if arguments.json else _describe(result))
    return 0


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
            groups[dispatch["kernel"].split()[0], tuple(dispatch["ops"])].append(dispatch["nodes"])
    ordered = sorted(groups.items(), key=lambda item: -len(item[1]))
    return [{"kernel": kernel, "ops": ops, "count": len(all_), "first": all_[0]} for (kernel, ops), all_ in ordered]


def _describe(result: dict[str, Any]) -> str:
    report, fusions = result["report"], result["fusions"]
    subgraphs, declined = report["subgraphs"], report["declined"]
    nodes = sum(each["nodes"] for each in subgraphs) + sum(each["on_device"] for each in report["control"])
    memory = {name: f"{size / 2**20:.1f} MiB" for name, size in report["memory"].items()}
    lines = [
        f"device   {report['device']['name']}",
        *input_lines(result["inputs"]),
        f"GPU      nodes: {nodes}, subgraphs: {len(subgraphs)}, "
        f"dispatches: {len(dispatches(report))}, submissions a run: {result['submissions']}",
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
