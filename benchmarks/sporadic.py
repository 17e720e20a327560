"""Times ResNet-50 at 30 runs a second, with and without keep_awake. No process may have a CUDA context on the GPU."""

import functools
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable

from benchmarks import catalogue, networks
from onnxruntime_ep_vulkan._measure import measure, open_session, time_call
from onnxruntime_ep_vulkan._tables import table

# The driver takes some seconds to lower the clocks, so only the last third counts.
SECONDS, RATE = 9, 30


def paced_ms(run: Callable[[], object]) -> float:
    times = []
    for _ in range(SECONDS * RATE):
        time.sleep(1 / RATE)
        times.append(time_call(run))
    return statistics.median(times[-len(times) // 3 :])


def clock_and_power() -> str:
    query = ["nvidia-smi", "--query-gpu=clocks.sm,power.draw", "--format=csv,noheader"]
    return subprocess.check_output(query, text=True).strip() if shutil.which(query[0]) else ""


def main() -> None:
    file = catalogue.ModelFile("resnet50", 1, "float16")
    catalogue.export_missing([file], {}, [])
    feeds, rows = networks.cast(networks.images(1, 224), file.dtype), []
    for name, options, timer in (
        ("a tight loop", {}, lambda run: measure(run, 2).median_ms),
        (f"{RATE} a second, keep_awake=100", {"keep_awake": "100"}, paced_ms),
        (f"{RATE} a second", {}, paced_ms),
    ):
        run = functools.partial(open_session(file.path, options, cpu_fallback=False).run, None, feeds)
        rows.append([name, f"{timer(run):.3f}", clock_and_power()])
        del run
    print(table(["runs", "ms", "clock and power"], rows))


if __name__ == "__main__":
    main()
