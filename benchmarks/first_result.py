"""The process that the start benchmark times: python -m benchmarks.first_result MODEL OPTIONS_JSON FOLDER"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime  # noqa: F401  Imported here so that the import is not timed.

import onnxruntime_ep_vulkan as vulkan
from onnxruntime_ep_vulkan._measure import open_session, time_call


def main(model: str, options: str, folder: str) -> None:
    feeds = dict(np.load(Path(folder, "inputs.npz")))
    times = {"register_ms": time_call(vulkan.register)}
    start = time.perf_counter()
    session = open_session(Path(model), json.loads(options), cpu_fallback=False)
    times["load_ms"] = (time.perf_counter() - start) * 1e3
    output = session.run(None, feeds)[0]
    times["total_ms"] = (time.perf_counter() - start) * 1e3
    np.save(Path(folder, "output.npy"), output)
    print(json.dumps(times | {"run_ms": times["total_ms"] - times["load_ms"]}))


if __name__ == "__main__":
    main(*sys.argv[1:])
