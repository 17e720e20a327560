"""Where a run's time and memory go, from the provider's report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onnxruntime_ep_vulkan._measure import Feeds, dispatches, warm_reports
from onnxruntime_ep_vulkan._tables import abridged, dispatch_table, kernel_table, table

Result = dict[str, Any]

_SLOWEST = 10


def profile(model: Path, options: Mapping[str, str], feeds: Feeds, *, cpu_fallback: bool) -> Result:
    before, report = warm_reports(model, options, feeds, cpu_fallback=cpu_fallback)
    work = dispatches(report)
    return {
        "dispatches": work,
        "dispatch_count": len(work),
        "gpu_ms": sum(each["time_us"] for each in work) / 1e3,
        "per_run": {name: count - before["counts"][name] for name, count in report["counts"].items()},
        "on_cpu": " ".join(sorted({each["op"] for each in report["declined"]})),
        "scratch_mb": report["memory"]["scratch"] / 1e6,
        "live_mb": report["memory"]["scratch_live"] / 1e6,
    }


def sections(title: str, result: Result, detail: str | None) -> list[str]:
    """`detail` is the value of --profile."""
    work = result.get("dispatches")
    if not (detail and work):
        return []
    counts = ", ".join(f"{count} {name}" for name, count in result["per_run"].items() if count and name != "runs")
    gpu, whole = result["gpu_ms"], result["vulkan_ms"]
    summary = f"{whole:.3f} ms: {gpu:.3f} in dispatches, {whole - gpu:.3f} on the host and in copies. A run: {counts}."
    listing = dispatch_table(work) if detail == "dispatches" else _slowest_table(work)
    return [f"### {title}", summary, kernel_table(work), listing]


def _slowest_table(work: list[Result]) -> str:
    rows = [
        [
            index,
            each["kernel"],
            *(f"{x:.1f}" for x in (each["time_us"], each["flops"] / 1e6, each["bytes"] / 1e6)),
            *(f"{each[rate]:.1f}" for rate in ("tflops", "gbps")),
            abridged(each["ops"], 6, "+"),
            abridged(each["nodes"], 1, ", "),
        ]
        for index, each in sorted(enumerate(work), key=lambda item: -item[1]["time_us"])[:_SLOWEST]
    ]
    return table(["#", "slowest", "us", "MFLOP", "MB", "TFLOP/s", "GB/s", "operators", "nodes"], rows)
