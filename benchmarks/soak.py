"""Runs mixed models and shapes from many threads, then loads and closes them many times, and watches the memory.

./dev python -m benchmarks.soak [--threads 16] [--seconds 120] [--cycles 1000]

Every result is held against the CPU provider's. The status is 1 if one is wrong or the memory is not flat. All figures
are this process's own, so other programs may use the GPU meanwhile.
"""

import argparse
import ctypes
import dataclasses
import gc
import json
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# ONNX Runtime reads this when it is imported. Its telemetry keeps some 9 KB for each session, on any provider.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime as ort

import onnxruntime_ep_vulkan as vulkan
from benchmarks import planning
from benchmarks.planning import Builder

MIB = 1 << 20
M_TRIM_THRESHOLD = -1
ROUNDS = 12
RUNS_BETWEEN_LOADS = 40
SHAPES = [(batch, 8, height, 8) for batch in (1, 2, 5, 16) for height in (3, 8, 17, 64, 200)]
# How far each figure may rise after the warm-up. Device memory comes in blocks of 64 MiB.
ALLOWED = {"resident": 32 * MIB, "heap": 8 * MIB, "device_used": MIB, "device": 32 * MIB, "device_process": 64 * MIB}

Figures = dict[str, int]


def attention(graph: Builder, x: str) -> str:
    query = graph.op("MatMul", x, graph.weight(8, 8))
    scores = graph.op("MatMul", query, graph.op("Transpose", x, perm=[0, 1, 3, 2]))
    return graph.op("Add", x, graph.op("MatMul", graph.op("Softmax", scores), x))


def large_weights(graph: Builder, x: str) -> str:
    wide = graph.op("Tanh", graph.op("MatMul", graph.op("ReduceMax", x, graph.integers(1, 2)), graph.weight(8, 1024)))
    wide = graph.op("Tanh", graph.op("MatMul", wide, graph.weight(1024, 1024)))
    return graph.op("Add", x, graph.op("MatMul", wide, graph.weight(1024, 8)))


def selection(graph: Builder, x: str) -> str:
    """Its shape depends on the data, so a run has two segments."""
    return graph.op("GatherND", x, graph.op("Transpose", graph.op("NonZero", graph.op("Relu", x))))


def half(graph: Builder, x: str) -> str:
    halves = graph.op("Cast", x, to=onnx.TensorProto.FLOAT16)
    return graph.op("Cast", graph.op("MaxPool", halves, kernel_shape=[3, 3]), to=onnx.TensorProto.FLOAT)


MODELS: dict[planning.Layer, int] = {
    planning.residual: 15,
    planning.convolutions: 6,
    attention: 12,
    large_weights: 1,
    selection: 1,
    half: 1,
}


@dataclasses.dataclass
class Case:
    name: str
    model: bytes
    feeds: list[np.ndarray]
    wanted: list[np.ndarray]

    def check(self, session: ort.InferenceSession, index: int) -> None:
        (got,), want = session.run(None, {"x": self.feeds[index]}), self.wanted[index]
        if got.shape != want.shape or not np.abs(got - want).max() <= 1e-4 * np.abs(want).max():
            raise ArithmeticError(f"{self.name} is wrong for an input of {self.feeds[index].shape}")


def load(model: bytes, provider: str, **options: str) -> ort.InferenceSession:
    settings = ort.SessionOptions()
    settings.intra_op_num_threads = 1
    settings.enable_cpu_mem_arena = False  # The runtime's own arena grows whenever more runs overlap than before.
    if provider != "CPUExecutionProvider":
        settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    return ort.InferenceSession(model, settings, providers=[(provider, options)], enable_fallback=0)


def make_case(layer: planning.Layer, shapes: list[tuple[int, int, int, int]]) -> Case:
    model = planning.build(layer, MODELS[layer]).SerializeToString()
    # Values that float16 holds, since the CPU provider drops a cast to it and back.
    feeds = [np.random.RandomState(0).normal(size=shape).astype(np.float16).astype(np.float32) for shape in shapes]
    oracle = load(model, "CPUExecutionProvider")
    return Case(layer.__name__, model, feeds, [oracle.run(None, {"x": x})[0] for x in feeds])


class HeapInfo(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = [("counts", ctypes.c_size_t * 10)]


def measure() -> Figures:
    """Bytes, once idle memory has gone back. Closing a session sees to that, and loading one reports it."""
    gc.collect()
    model = planning.build(planning.transposes, 1).SerializeToString()
    load(model, vulkan.get_ep_name())
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.json")
        load(model, vulkan.get_ep_name(), report_path=str(path))
        device = json.loads(path.read_text())["memory"]
    libc = ctypes.CDLL(None)
    libc.malloc_trim(0)
    # A software driver's device memory is a mapped file, whose pages become resident one by one.
    resident, mapped_files = map(int, Path("/proc/self/statm").read_text().split()[1:3])
    figures = {"resident": (resident - mapped_files) * os.sysconf("SC_PAGE_SIZE")}
    if hasattr(libc, "mallinfo2"):
        libc.mallinfo2.restype = HeapInfo
        _, _, _, _, mapped, _, _, in_use, _, _ = libc.mallinfo2().counts
        figures["heap"] = mapped + in_use
    # A software driver counts the whole machine's memory.
    own = [] if vulkan.devices()[0].type == "software" else ["device_process"]
    return figures | {name: device[name] for name in ("device_used", "device", *own, "device_peak")}


def watch(unit: str, work: Callable[[int], int], *, warm_up: int, rounds: int = ROUNDS) -> list[str]:
    """Prints the figures after each round of work, and gives those that rose too far from the end of the warm-up."""
    history, total = [measure()], 0
    print(f"{unit:>9}", *(f"{name:>14}" for name in history[0]), " (MiB)")
    for number in range(rounds + 1):
        if number:
            total += work(number - 1)
            history.append(measure())
        print(f"{total:9}", *(f"{value / MIB:14.2f}" for value in history[-1].values()), flush=True)
    rise = {name: history[-1][name] - history[warm_up][name] for name in ALLOWED if name in history[0]}
    print(f"{'rise':>9}", *(f"{value / MIB:+14.2f}" for value in rise.values()), f" since round {warm_up}")
    return [
        f"{name} rose by {value / MIB:.2f} MiB over the {unit}" for name, value in rise.items() if value > ALLOWED[name]
    ]


def soak_threads(cases: list[Case], threads: int, seconds: float, rounds: int = ROUNDS) -> list[str]:
    """All threads share a session of each model and provider. Every fourth also keeps loading one of its own."""
    shared = [(case, load(case.model, provider)) for case in cases for provider in vulkan.get_ep_names()]
    for case, session in shared:
        for index in range(len(case.feeds)):
            case.check(session, index)

    def run(thread: int, number: int, end: float) -> int:
        chance, sessions, runs = random.Random(number * threads + thread), shared, 0
        while runs == 0 or time.monotonic() < end:
            if thread % 4 == 3 and runs % RUNS_BETWEEN_LOADS == 0:
                case = chance.choice(cases)
                sessions = [(case, load(case.model, chance.choice(vulkan.get_ep_names()))), chance.choice(shared)]
            case, session = chance.choice(sessions)
            case.check(session, chance.randrange(len(case.feeds)))
            runs += 1
        return runs

    with ThreadPoolExecutor(threads) as pool:

        def one_round(number: int) -> int:
            end = time.monotonic() + seconds / rounds
            return sum(pool.map(lambda thread: run(thread, number, end), range(threads)))

        # A plan gets a recording for each run that is in flight on it at once, and chance takes a while to get there.
        return watch("runs", one_round, warm_up=rounds // 3, rounds=rounds)


def soak_cycles(cases: list[Case], cycles: int, rounds: int = 10) -> list[str]:
    """Starts when each pipeline exists, since the device keeps those."""
    kinds = [(case, provider) for provider in vulkan.get_ep_names() for case in cases]

    def cycle(number: int) -> None:
        case, provider = kinds[number % len(kinds)]
        case.check(load(case.model, provider), number % len(cases) * 7 % len(case.feeds))

    def one_round(number: int) -> int:
        numbers = range(cycles * number // rounds, cycles * (number + 1) // rounds)
        for each in numbers:
            cycle(each)
        return len(numbers)

    for number in range(len(kinds)):
        cycle(number)
    return watch("cycles", one_round, warm_up=0, rounds=rounds)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--threads", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=120, help="0 skips the threads")
    parser.add_argument("--cycles", type=int, default=1000, help="0 skips the cycles")
    arguments = parser.parse_args()
    # Left to adapt, glibc keeps several freed MiB at the top of each thread's arena, where malloc_trim cannot reach.
    ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, MIB // 8)
    vulkan.register()
    print(vulkan.devices()[0].name)
    cases = [make_case(layer, SHAPES) for layer in MODELS]
    parts: list[tuple[float, Callable[[], list[str]]]] = [
        (arguments.seconds, lambda: soak_threads(cases, arguments.threads, arguments.seconds)),
        (arguments.cycles, lambda: soak_cycles(cases, arguments.cycles)),
    ]
    faults = []
    for part in (part for wanted, part in parts if wanted):
        try:
            faults += part()
        except Exception as error:
            faults.append(f"{type(error).__name__}: {error}")
    print("\n".join(f"FAILED: {fault}" for fault in faults) or "Every result is right, and the memory is flat.")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
