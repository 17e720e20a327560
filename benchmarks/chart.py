"""Draws the float16 rows of a benchmark's --json file: python -m benchmarks.chart RESULTS.json CHART.svg"""

import argparse
import json
from pathlib import Path
from typing import Any

_SERIES = {
    "vulkan_ms": ("Vulkan provider", "#b3261e"),
    "cuda_ms": ("PyTorch, CUDA graph", "#a9b1ba"),
    "compile_ms": ("torch.compile, CUDA graph", "#4d6a86"),
}
_NAMES = {"resnet50": "ResNet-50", "mobilenetv2": "MobileNetV2", "bert": "BERT", "vit": "ViT-B/16"}


def draw(results: dict[str, Any], path: Path) -> None:
    """A row's bars are as long as its times, on a scale where the CUDA graph's is 1."""
    import matplotlib
    from matplotlib.figure import Figure

    rows = [x for x in results.get("latency", []) if x["type"] == "float16" and {"vulkan_ms", "cuda_ms"} <= x.keys()]
    if not rows:
        raise ValueError("the chart needs a float16 latency row with the CUDA graph's time")
    series = {key: look for key, look in _SERIES.items() if any(key in row for row in rows)}
    figure = Figure(figsize=(7.5, 1.3 + 0.55 * len(rows)), layout="constrained")
    axes, height = figure.subplots(), 0.8 / len(series)
    for place, (key, (label, colour)) in enumerate(series.items()):
        timed = {index + (place + 0.5) * height - 0.4: row for index, row in enumerate(rows) if key in row}
        lengths = [row[key] / row["cuda_ms"] for row in timed.values()]
        bars = axes.barh(list(timed), lengths, height, label=label, color=colour)
        axes.bar_label(bars, [f"{row[key]:.2f} ms" for row in timed.values()], padding=3, fontsize=8)
    names = (row["row"].split("-") for row in rows)
    axes.set_yticks(range(len(rows)), [f"{_NAMES.get(name, name)}, batch {batch}" for name, batch in names])
    axes.set_xlabel("Time over the CUDA graph's: shorter is faster")
    axes.set_title(f"float16, host array to host array, on {results['setup'].split(' (')[0]}", fontsize=10)
    axes.invert_yaxis()
    axes.margins(x=0.1, y=0.02)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=len(series), frameon=False)
    # Text stays text, which keeps the file small, and the same results give the same bytes.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "chart"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("chart", type=Path)
    arguments = parser.parse_args()
    draw(json.loads(arguments.results.read_text()), arguments.chart)
