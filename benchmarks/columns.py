"""Tables of results, in which a figure may be missing."""

from collections.abc import Mapping, Sequence
from typing import Any

from onnxruntime_ep_vulkan._tables import dispatch_table, kernel_table, table

Result = dict[str, Any]
Columns = Mapping[str, tuple[str, str]]
"""From a result's key to its title and format."""


def result_table(columns: Columns, rows: Sequence[Result]) -> str:
    """Leaves out the columns that no row has."""
    shown = {key: column for key, column in columns.items() if any(row.get(key) is not None for row in rows)}
    cells = [["" if row.get(x) is None else text.format(row[x]) for x, (_, text) in shown.items()] for row in rows]
    return table([title for title, _ in shown.values()], cells)


def with_speeds(result: Result) -> Result:
    """Adds our speed as a multiple of each peer's that has a time."""
    peers = [peer for peer in ("cuda", "compile", "webgpu", "cpu", "llama") if result.get(f"{peer}_ms")]
    ours = result.get("vulkan_ms")
    return result | {f"{peer}_speed": result[f"{peer}_ms"] / ours for peer in peers if ours}


def peer_columns(**titles: str) -> Columns:
    columns: dict[str, tuple[str, str]] = {}
    for peer, title in titles.items():
        columns |= {f"{peer}_ms": (f"{title} ms", "{:.3f}"), f"{peer}_speed": ("our speed", "{:.2f}x")}
    return columns


def profile_sections(results: Sequence[Result], profile: str | None) -> list[str]:
    """For each row that has its dispatches, their times by kernel, and one by one if `profile` asks for that."""
    sections = []
    for each in results:
        if work := each.get("dispatches"):
            sections.append(f"### {each['row']}")
            sections += [dispatch_table(work)] if profile == "dispatches" else []
            sections.append(kernel_table(work))
    return sections


def remarks(results: Sequence[Result]) -> list[str]:
    """A list of what the peers had to say, and of the failures, if there is any."""
    lines = [f"- FAILED: {failure}" for each in results for failure in each["failures"]]
    lines += [f"- WebGPU, {each['row']}: {each['webgpu_remark']}" for each in results if "webgpu_remark" in each]
    return ["\n".join(lines)] if lines else []
