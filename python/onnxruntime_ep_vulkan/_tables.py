"""Text tables, which are also valid Markdown."""

import collections
import re
from collections.abc import Iterable, Sequence
from typing import Any

_NUMBER = re.compile(r"[-+\d.,e]*[%x]?")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Columns that hold only numbers are aligned right."""
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    columns = []
    for title, *values in zip(*cells, strict=True):
        width = max(2, *map(len, (title, *values)))
        if all(_NUMBER.fullmatch(value) for value in values):
            columns.append([title.rjust(width), ":".rjust(width, "-"), *(value.rjust(width) for value in values)])
        else:
            columns.append([title.ljust(width), "-" * width, *(value.ljust(width) for value in values)])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))


def dispatch_table(dispatches: Sequence[dict[str, Any]]) -> str:
    """A line for each dispatch of a report, in order."""
    rows = [
        [index, each["kernel"], *_rates([each]), abridged(each["ops"], 6, "+"), abridged(each["nodes"], 2, ", ")]
        for index, each in enumerate(dispatches)
    ]
    return table(["#", "kernel", "us", "TFLOP/s", "GB/s", "operators", "nodes"], rows)


def kernel_table(dispatches: Sequence[dict[str, Any]]) -> str:
    """A line for each kernel, the one with the most time first."""
    groups = collections.defaultdict(list)
    for dispatch in dispatches:
        groups[dispatch["kernel"]].append(dispatch)
    total = _total(dispatches, "time_us")
    rows = [
        [kernel, len(group), f"{_total(group, 'time_us') / total:.0%}" if total else "", *_rates(group)]
        for kernel, group in sorted(groups.items(), key=lambda item: -_total(item[1], "time_us"))
    ]
    return table(
        ["kernel", "dispatches", "share", "us", "TFLOP/s", "GB/s"],
        [*rows, ["all", len(dispatches), "", *_rates(dispatches)]],
    )


def _total(dispatches: Sequence[dict[str, Any]], key: str) -> float:
    return float(sum(dispatch.get(key) or 0 for dispatch in dispatches))


def _rates(dispatches: Sequence[dict[str, Any]]) -> list[str]:
    time_us, flops, moved = (_total(dispatches, key) for key in ("time_us", "flops", "bytes"))
    if not time_us:  # The queue has no timestamps.
        return ["", "", ""]
    return [f"{time_us:.1f}", f"{flops / time_us / 1e6:.2f}" if flops else "", f"{moved / time_us / 1e3:.1f}"]


def abridged(names: Sequence[str], limit: int, separator: str) -> str:
    return separator.join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")
