"""ONNX Runtime's WebGPU provider as a peer, from host arrays to host arrays, with and without its graph capture."""

import collections
import dataclasses
import functools
import importlib.util
import math
import os
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import onnxruntime as ort
from numpy.typing import NDArray

from benchmarks.checks import checked_error
from benchmarks.peer_process import Outcome, PeerProcess, Run
from onnxruntime_ep_vulkan._measure import Feeds, session_settings
from onnxruntime_ep_vulkan._tables import abridged

Result = dict[str, Any]

_ERRORS_ONLY = 3
_NUMPY_TYPES = {"float": "float32", "double": "float64"}


@dataclasses.dataclass(frozen=True)
class Job:
    model: Path
    feeds: Feeds
    expected: list[NDArray[Any]]
    tolerance: float
    compared: int = 0


def available() -> bool:
    return importlib.util.find_spec("onnxruntime_ep_webgpu") is not None


def measure_all(jobs: Mapping[str, Job], seconds: float, limit: float) -> dict[str, Result]:
    """For each job `webgpu_remark` and, if it runs and is right, `webgpu_ms`: the faster of the two ways.

    About as many processes as there are cores load and compile their shaders together, and are then timed in turn.
    """

    def start(case: tuple[str, bool]) -> PeerProcess:
        job = jobs[case[0]]
        shapes = [each.shape for each in job.expected] if case[1] else None
        return PeerProcess(functools.partial(_prepare, job.model, job.feeds, job.compared, shapes), limit)

    cases = [(name, capture) for name in jobs for capture in (False, True)]
    # Each group waits for its slowest load, so a few left over join the others.
    groups = max(1, round(len(cases) / (os.cpu_count() or 1)))
    width = max(1, math.ceil(len(cases) / groups))
    outcomes: dict[tuple[str, bool], Outcome] = {}
    for group in (cases[first : first + width] for first in range(0, len(cases), width)):
        print(f"WebGPU: {' '.join(dict.fromkeys(name for name, _ in group))}", file=sys.stderr)
        with ThreadPoolExecutor(width) as pool:
            peers = list(pool.map(start, group))
        try:
            for peer in peers:
                peer.wait()
            outcomes |= {case: peer.finish(seconds) for case, peer in zip(group, peers, strict=True)}
        finally:
            for peer in peers:
                peer.close()
    return {name: _better(job, outcomes[name, False], outcomes[name, True]) for name, job in jobs.items()}


def _better(job: Job, plain: Outcome, captured: Outcome) -> Result:
    times, remarks = [], []
    for way, outcome in (("without capture", plain), ("with capture", captured)):
        if outcome.output is None or outcome.ms is None:
            remarks.append(f"{way} it does not run ({outcome.remark})")
            continue
        remark = f"{way} {outcome.ms:.2f} ms" + (f", {outcome.remark}" if outcome.remark else "")
        try:
            checked_error(outcome.output, job.expected[job.compared], job.tolerance)
            times.append(outcome.ms)
        except ValueError as error:
            remark += f", but wrong ({error})"
        remarks.append(remark)
    return {"webgpu_remark": "; ".join(remarks)} | ({"webgpu_ms": min(times)} if times else {})


def _device() -> Any:
    import onnxruntime_ep_webgpu as plugin

    ort.set_default_logger_severity(_ERRORS_ONLY)
    for _ in range(2):
        ort.register_execution_provider_library("webgpu", plugin.get_library_path())
        for device in ort.get_ep_devices():
            if device.ep_name == plugin.get_ep_name():
                return device
        # The runtime lists no GPU in some virtual machines. The plugin picks the best adapter by itself all the same.
        ort.unregister_execution_provider_library("webgpu")
        os.environ["ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"] = "1"
    raise RuntimeError("the plugin finds no device")


def _open(model: Path | bytes, folder: Path, *, capture: bool) -> Any:
    settings = session_settings(quiet=True, folder=folder if isinstance(model, bytes) else None)
    settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    settings.enable_mem_pattern = not capture
    settings.add_provider_for_devices([_device()], {"enableGraphCapture": str(int(capture))})
    session = ort.InferenceSession(model, settings, enable_fallback=False)
    if "WebGpuExecutionProvider" not in session.get_providers():
        raise RuntimeError("ONNX Runtime did not create the provider")
    return session


def with_fixed_sizes(model: Path, feeds: Feeds) -> Path | bytes:
    """The runtime's overrides go by name, which fails where axes of different sizes share one, such as "?"."""
    import onnx

    loaded = onnx.load(model, load_external_data=False)
    free = [
        (axis, size)
        for each in loaded.graph.input
        if each.name in feeds
        for axis, size in zip(each.type.tensor_type.shape.dim, feeds[each.name].shape, strict=True)
        if not axis.HasField("dim_value") or axis.dim_value < 0
    ]
    for axis, size in free:
        axis.dim_value = size
    return bytes(loaded.SerializeToString()) if free else model


def _left_to_cpu(session: Any) -> str:
    parts = session.get_provider_graph_assignment_info()
    nodes = [(part.ep_name, node.op_type) for part in parts for node in part.get_nodes()]
    left = collections.Counter(op for provider, op in nodes if provider == "CPUExecutionProvider")
    kinds = abridged([f"{count} {op}" for op, count in left.most_common()], 8, ", ")
    return f"{left.total()} nodes on the CPU ({kinds})" if left else ""


def _prepare(model: Path, feeds: Feeds, compared: int, shapes: list[tuple[int, ...]] | None) -> tuple[Run, str]:
    """Captures if it is given the outputs' shapes: that needs fixed sizes and fixed tensors on the device."""
    if shapes is None:
        session = _open(model, model.parent, capture=False)
        return lambda: session.run(None, feeds)[compared], _left_to_cpu(session)

    session = _open(with_fixed_sizes(model, feeds), model.parent, capture=True)
    binding, inputs = session.io_binding(), {}
    for name, array in feeds.items():
        inputs[name] = session.create_ortvalue_from_shape_and_type(array.shape, array.dtype.type, "webgpu")
        binding.bind_ortvalue_input(name, inputs[name])
    for output, shape in zip(session.get_outputs(), shapes, strict=True):
        dtype = output.type.removeprefix("tensor(").removesuffix(")")
        value = session.create_ortvalue_from_shape_and_type(shape, _NUMPY_TYPES.get(dtype, dtype), "webgpu")
        binding.bind_ortvalue_output(output.name, value)

    def run() -> NDArray[Any]:
        for name, array in feeds.items():
            inputs[name].update_inplace(array)
        session.run_with_iobinding(binding)
        result: NDArray[Any] = binding.copy_outputs_to_cpu()[compared]
        return result

    run()  # The first run only captures.
    return run, _left_to_cpu(session)
