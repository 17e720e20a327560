"""Sessions that cannot move to the CPU unnoticed, their latency, and their profile."""

import contextlib
import dataclasses
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ._provider import provider
from ._runs import Feeds as Feeds
from ._runs import runner

Report = dict[str, Any]

# The first runs compile, record and raise the GPU's clocks.
_WARM_UP_RUNS = 2
_ERRORS_ONLY = 3


@dataclasses.dataclass(frozen=True)
class Latency:
    runs: int
    median_ms: float
    min_ms: float
    p90_ms: float


def session_settings(*, quiet: bool = False, folder: Path | None = None) -> Any:
    """`quiet` hides warnings. `folder` is where a model that is given as bytes has its external weights."""
    import onnxruntime as ort

    settings = ort.SessionOptions()
    if quiet:
        settings.log_severity_level = _ERRORS_ONLY
    if folder is not None:
        settings.add_session_config_entry("session.model_external_initializers_file_folder_path", str(folder.resolve()))
    return settings


def open_session(
    model: Path | bytes,
    options: Mapping[str, str],
    *,
    cpu_fallback: bool,
    quiet: bool = False,
    folder: Path | None = None,
) -> Any:
    """A session on the provider. With `cpu_fallback`, the nodes that it declines run on the CPU provider."""
    name, resolved = provider(**options)
    import onnxruntime as ort

    settings = session_settings(quiet=quiet, folder=folder)
    if not cpu_fallback:
        settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    # Through a `providers` list the provider would get the process's logger, on which `quiet` has no effect.
    offered = (each for each in ort.get_ep_devices() if each.ep_name == name)
    settings.add_provider_for_devices(
        [x for x in offered if str(x.device.device_id) == resolved["device_id"]], resolved
    )
    session = ort.InferenceSession(model, settings, enable_fallback=False)
    if name not in session.get_providers():
        raise RuntimeError(f"ONNX Runtime did not create {name}")
    return session


def measure(run: Callable[[], object], seconds: float, *, min_runs: int = 3) -> Latency:
    """Warms up for a fifth of the time, then times single calls for the whole of it."""
    _time_calls(run, seconds / 5, 1)
    times = sorted(_time_calls(run, seconds, min_runs))
    return Latency(len(times), statistics.median(times), times[0], times[len(times) * 9 // 10])


def time_call(run: Callable[[], object]) -> float:
    """Milliseconds."""
    start = time.perf_counter()
    run()
    return (time.perf_counter() - start) * 1e3


def _time_calls(run: Callable[[], object], seconds: float, min_runs: int) -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < min_runs or time.perf_counter() < end:
        times.append(time_call(run))
    return times


@contextlib.contextmanager
def report_file(options: Mapping[str, str]) -> Iterator[Path]:
    """The one that the options name, or else a temporary one. Close its session before leaving."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(options.get("report_path", "").strip() or Path(folder, "report.json")).expanduser()


def read_report(path: Path) -> Report:
    report: Report = json.loads(path.read_text(encoding="utf-8"))
    return report


def warm_reports(model: Path, options: Mapping[str, str], feeds: Feeds, *, cpu_fallback: bool) -> tuple[Report, Report]:
    """The reports before and after a warm run, from a quiet session of its own because timestamps slow a run down."""
    with report_file(options) as path:
        session = open_session(model, {**options, "report_path": str(path)}, cpu_fallback=cpu_fallback, quiet=True)
        run, reports = runner(session, feeds), []
        for _ in range(_WARM_UP_RUNS + 1):
            run()
            reports.append(read_report(path))
        del session, run
    return reports[-2], reports[-1]


def dispatches(report: Report) -> list[dict[str, Any]]:
    return [dispatch for subgraph in report["subgraphs"] for dispatch in subgraph["dispatches"]]
