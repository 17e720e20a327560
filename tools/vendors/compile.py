"""Runs where a driver has been loaded, and prints a line of JSON for each kernel: python -m ... OPTIONS PATTERN..."""

import dataclasses
import fnmatch
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnxruntime_ep_vulkan as vulkan
from onnxruntime_ep_vulkan._cli.model_arguments import make_feeds
from onnxruntime_ep_vulkan._layers import Layers
from onnxruntime_ep_vulkan._measure import dispatches, open_session, read_report
from onnxruntime_ep_vulkan._provider import with_debug
from tools.vendors import listings
from tools.vendors.models import MODELS


def kernels_of(name: str, options: dict[str, str], folder: Path) -> Iterator[dict[str, Any]]:
    report = folder / "report.json"
    options = with_debug({"cache_dir": "", **options, "report_path": str(report)}, "list_candidates,unchecked")
    if name in MODELS:
        dtype, add = MODELS[name]
        add(layers := Layers(dtype))
        session, feeds = open_session(layers.serialize(), options, cpu_fallback=False), layers.feeds
    else:
        session = open_session(Path(name), options, cpu_fallback=True)
        feeds = make_feeds(session.get_inputs(), {}, {})
    session.run(None, feeds)
    for pipeline, each in {each["pipeline"]: each for each in dispatches(read_report(report))}.items():
        found = dataclasses.asdict(listings.read(folder / str(pipeline)))
        yield {"model": name, "kernel": each["kernel"], "pipeline": pipeline, "flops": each["flops"], **found}


if __name__ == "__main__":
    device = vulkan.devices()[0]
    about = {"profile": device.profile, "dot_products": device.dot_products}
    for model in (name for pattern in sys.argv[2:] for name in fnmatch.filter(MODELS, pattern) or [pattern]):
        for kernel in kernels_of(model, json.loads(sys.argv[1]), Path(os.environ["SPY_DIR"])):
            print(json.dumps(about | kernel), flush=True)
