"""Runs a model on chosen candidates, and reads what each dispatch took."""

import contextlib
import dataclasses
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ._measure import open_session, read_report
from ._provider import with_debug
from ._runs import Feeds, runner

# The arrays, or a function of the session that makes them.
FeedSource = Feeds | Callable[[Any], Feeds]
_AN_HOUR_MS = "3600000"


@dataclasses.dataclass
class Launch:
    """A node's dispatches."""

    problem: str
    """The same text for nodes that are alike."""
    candidate: str
    candidates: list[str]
    cost: dict[str, Any] | None
    spills: bool = False
    flops: float = 0
    time_us: float = 0


@dataclasses.dataclass(frozen=True)
class Trial:
    outputs: list[Any]
    launches: list[Launch]
    """With the least time that each took."""


@contextlib.contextmanager
def steady_clocks(options: Mapping[str, str]) -> Iterator[None]:
    """A driver lowers the clocks while candidates compile, and times at different clocks cannot be compared."""
    from onnxruntime.datasets import get_example

    awake = {key: options[key] for key in options.keys() & {"device_id", "cache_dir"}} | {"keep_awake": _AN_HOUR_MS}
    session = open_session(Path(get_example("sigmoid.onnx")), awake, cpu_fallback=False, quiet=True)
    session.run(None, {each.name: np.zeros(each.shape, np.float32) for each in session.get_inputs()})
    try:
        yield
    finally:
        del session


def try_candidate(
    model: Path | bytes, options: Mapping[str, str], feeds: FeedSource, candidate: str = "", seconds: float = 0
) -> Trial:
    """Forces the candidate wherever it can run, or else none. It runs once, and then again for this many seconds."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        # Dispatches that overlap would share their times.
        given = with_debug(options, f"list_candidates,barrier_everywhere,candidate={candidate}")
        given["report_path"] = str(report)
        session = open_session(model, given, cpu_fallback=isinstance(model, Path), quiet=True)
        run = runner(session, feeds(session) if callable(feeds) else feeds)
        outputs, launches = run(), _launches(report)
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            run()
            for best, latest in zip(launches, _launches(report), strict=False):
                if best.problem == latest.problem:
                    best.time_us = min(best.time_us, latest.time_us)
        del session, run
    return Trial(outputs, launches)


def _launches(report: Path) -> list[Launch]:
    launches: dict[tuple[int, int, str], Launch] = {}
    for number, subgraph in enumerate(read_report(report)["subgraphs"]):
        for each in subgraph["dispatches"]:
            first = Launch(each["problem"], each["kernel"].partition(" ")[0], each["candidates"], each["cost"])
            launch = launches.setdefault((number, each["value"], each["problem"]), first)
            launch.spills |= each["spills"] > 0
            launch.flops += each["flops"]
            launch.time_us += each["time_us"]
    return list(launches.values())
