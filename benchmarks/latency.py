"""The latency of whole models, host array to host array, beside PyTorch and ONNX Runtime's other providers."""

import argparse
import dataclasses
import functools
import math
import re
import statistics
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from onnx import helper

from benchmarks import catalogue, cuda_graph, profiles, webgpu
from benchmarks.catalogue import ModelFile
from benchmarks.checks import PRECISIONS, Precision, checked_error, cpu_session
from benchmarks.columns import peer_columns, remarks, result_table, with_speeds
from benchmarks.networks import Feeds, Network, cast
from benchmarks.peer_process import Outcome, PeerProcess, Run, median_ms
from onnxruntime_ep_vulkan._measure import measure, open_session

Result = dict[str, Any]

_COMPILE_LIMIT_S = 300


def model_files(arguments: argparse.Namespace) -> list[ModelFile]:
    dtypes = ["float32", *(PRECISIONS[name].file_dtype for name in arguments.types)]
    return [_file(row, dtype, arguments) for row in arguments.rows for dtype in dtypes]


def start_compiling(arguments: argparse.Namespace) -> dict[str, PeerProcess]:
    """torch.compile for each float16 row. That is slow, so it goes on while the models are exported."""
    rows = arguments.rows if "compile" in arguments.peers and "float16" in arguments.types else []
    return {row: PeerProcess(functools.partial(_compile, row, arguments.pinned), _COMPILE_LIMIT_S) for row in rows}


def _compile(row: str, pinned: bool) -> tuple[Run, str]:
    module, feeds = _network(row).module, cast(_feeds(row), "float16")
    return cuda_graph.capture(module, feeds, "float16", fuse=True, pinned=pinned), ""


def run(arguments: argparse.Namespace, compiled: Mapping[str, Outcome] | None = None) -> Iterator[Result]:
    """A result for each row and type. One side's failure is listed under "failures", and the rest goes on."""
    halves, jobs = {}, {}
    for row in arguments.rows:
        try:
            feeds = _feeds(row)
            expected, cpu_ms = _on_cpu(_file(row, "float32", arguments).path, feeds, arguments)
        except Exception as error:
            yield {"row": row, "type": "float32", "failures": [f"{row} on the CPU: {error}"]}
            continue
        for name in arguments.types:
            print(f"{row} in {name}", file=sys.stderr)
            outcome = (compiled or {}).get(row) if name == "float16" else None
            result = _measure(row, name, feeds, expected, outcome, arguments) | {"cpu_ms": cpu_ms}
            if name == "float16" and "webgpu" in arguments.peers:
                halves[row] = result
                path = _file(row, name, arguments).path
                jobs[row] = webgpu.Job(path, cast(feeds, name), [expected], PRECISIONS[name].tolerance)
            yield result
    # Last, so that a peer which upsets the GPU loses none of our figures.
    for row, figures in webgpu.measure_all(jobs, arguments.seconds, arguments.peer_limit).items():
        halves[row] |= figures


def _measure(
    row: str, name: str, feeds: Feeds, expected: NDArray[Any], compiled: Outcome | None, arguments: argparse.Namespace
) -> Result:
    precision = PRECISIONS[name]
    file = _file(row, precision.file_dtype, arguments)
    if name == "int8":
        cpu_error = checked_error(cpu_session(file.path).run(None, feeds)[0], expected, math.inf)
        precision = dataclasses.replace(precision, tolerance=precision.tolerance * cpu_error)
    case = (cast(feeds, precision.input_dtype), expected, precision, arguments)
    sides: dict[str, Callable[[], Result]] = {"vulkan": functools.partial(_on_vulkan, file.path, *case)}
    if name == "mixed":
        sides["upload"] = functools.partial(_extra_upload, feeds, arguments)
    elif name != "int8" and "cuda" in arguments.peers:
        sides["cuda"] = functools.partial(_on_cuda, _network(row).module, *case)
    if compiled:
        sides["compile"] = functools.partial(_checked_compiled, compiled, expected, precision)
    result: Result = {"row": row, "type": name, "failures": []}
    for side, measure_side in sides.items():
        try:
            result |= measure_side()
        except Exception as error:
            result["failures"].append(f"{row} in {name} on {side}: {error}")
    return result


def _name_and_batch(row: str) -> tuple[str, int]:
    name, _, batch = row.rpartition("-")
    return name, int(batch)


def _network(row: str) -> Network:
    return catalogue.network(_name_and_batch(row)[0])


def _feeds(row: str) -> Feeds:
    return _network(row).feeds(_name_and_batch(row)[1])


def _file(row: str, dtype: str, arguments: argparse.Namespace) -> ModelFile:
    name, batch = _name_and_batch(row)
    return ModelFile(name, None if arguments.free_sizes else batch, dtype)


def _on_cpu(model: Path, feeds: Feeds, arguments: argparse.Namespace) -> tuple[NDArray[Any], float | None]:
    run_once = functools.partial(cpu_session(model).run, None, feeds)
    expected = run_once()[0]
    if "cpu" not in arguments.peers:
        return expected, None
    run_once()  # Only the third run is warm, and a slow row is timed once.
    return expected, median_ms(run_once, arguments.seconds)


def _on_cuda(
    module: Any, feeds: Feeds, expected: NDArray[Any], precision: Precision, arguments: argparse.Namespace
) -> Result:
    replay = cuda_graph.capture(module, feeds, precision.product_dtype, pinned=arguments.pinned)
    error = checked_error(replay(), expected, precision.tolerance)
    return {"cuda_error": error, "cuda_ms": measure(replay, arguments.seconds).median_ms}


def _checked_compiled(outcome: Outcome, expected: NDArray[Any], precision: Precision) -> Result:
    if outcome.output is None:
        raise RuntimeError(outcome.remark)
    return {"compile_error": checked_error(outcome.output, expected, precision.tolerance), "compile_ms": outcome.ms}


def _on_vulkan(
    model: Path, feeds: Feeds, expected: NDArray[Any], precision: Precision, arguments: argparse.Namespace
) -> Result:
    options = precision.options | dict(arguments.option)
    run_once = functools.partial(open_session(model, options, cpu_fallback=False).run, None, feeds)
    output = run_once()[0]
    result: Result = {"error": checked_error(output, expected, precision.tolerance)}
    result["vulkan_ms"] = measure(run_once, arguments.seconds).median_ms
    if run_once()[0].tobytes() != output.tobytes():
        raise ValueError("the last run's bits differ from the first's")
    if arguments.check_barriers:
        debug = ",".join(filter(None, [options.get("debug"), "barrier_everywhere"]))
        serial = open_session(model, options | {"debug": debug}, cpu_fallback=False).run(None, feeds)[0]
        if serial.tobytes() != output.tobytes():
            raise ValueError("the bits differ from those with a barrier everywhere")
        result["same_bits"] = True
    if arguments.profile:
        result |= profiles.profile(model, options, feeds, cpu_fallback=False)
        result["matrix_share"] = _matrix_share(result["dispatches"])
        result["scratch_ratio"] = result["scratch_mb"] / result["live_mb"]
    return result


def _extra_upload(feeds: Feeds, arguments: argparse.Namespace) -> Result:
    """What float32 inputs cost over float16 ones, in a model that only takes their maximum."""

    def upload_ms(array: NDArray[Any]) -> float:
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        x, y = (helper.make_tensor_value_info(name, kind, shape) for name, shape in (("x", array.shape), ("y", [])))
        graph = helper.make_graph([helper.make_node("ReduceMax", ["x"], ["y"], keepdims=0)], "upload", [x], [y])
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)
        session = open_session(model.SerializeToString(), dict(arguments.option), cpu_fallback=False)
        return measure(lambda: session.run(None, {"x": array}), arguments.seconds / 3).median_ms

    floats = [array for array in feeds.values() if array.dtype.kind == "f"]
    return {"upload_ms": sum(upload_ms(array) - upload_ms(array.astype("float16")) for array in floats)}


def _matrix_share(work: list[dict[str, Any]]) -> float:
    """The share of the FLOPs of products and attention that runs on cooperative matrices."""
    products = [each for each in work if each["kernel"].startswith(("gemm", "gemv", "attention"))]
    total = sum(each["flops"] for each in products)
    on_matrices = sum(each["flops"] for each in products if re.search(r"\.(staged|direct)", each["kernel"]))
    return on_matrices / total if total else 0.0


_COLUMNS = {
    "row": ("model-batch", "{}"),
    "vulkan_ms": ("Vulkan ms", "{:.3f}"),
    **peer_columns(cuda="CUDA graph", compile="torch.compile", webgpu="WebGPU"),
    "over_float16": ("over float16", "{:.2f}"),
    "upload_ms": ("extra upload ms", "{:.3f}"),
    "net_over_float16": ("over float16 without it", "{:.2f}"),
    "cpu_ms": ("CPU float32 ms", "{:.1f}"),
    "error": ("relative error", "{:.1e}"),
    "matrix_share": ("FLOPs on matrices", "{:.1%}"),
    "scratch_mb": ("scratch MB", "{:.1f}"),
    "scratch_ratio": ("over live tensors", "{:.2f}"),
    "same_bits": ("same bits with all barriers", "yes"),
}


def _with_mean(rows: list[Result]) -> list[Result]:
    """A column has a mean only if every row has its figure."""
    keys = ("cuda_speed", "compile_speed", "webgpu_speed", "over_float16", "net_over_float16")
    complete = [key for key in keys if all(row.get(key, 0) > 0 for row in rows)]
    means = {key: statistics.geometric_mean(row[key] for row in rows) for key in complete}
    return [*rows, {"row": "geometric mean", **means}] if means else rows


def describe(results: list[Result], arguments: argparse.Namespace, title: str = "Median latency") -> str:
    measured = {(each["row"], each["type"]): with_speeds(each) for each in results}
    for (row, _), each in measured.items():
        half = measured.get((row, "float16"), {}).get("vulkan_ms")
        if half and "vulkan_ms" in each and each["type"] in ("mixed", "int8"):
            each["over_float16"] = each["vulkan_ms"] / half
        if half and {"upload_ms", "vulkan_ms"} <= each.keys():
            each["net_over_float16"] = (each["vulkan_ms"] - each["upload_ms"]) / half
    parts = [
        x for each in results for x in profiles.sections(f"{each['row']} in {each['type']}", each, arguments.profile)
    ]
    for name in arguments.types:
        rows = [measured.get((row, name), {"row": row}) for row in arguments.rows]
        parts += [f"## {title}, {name}", result_table(_COLUMNS, _with_mean(rows))]
    return "\n\n".join([*parts, *remarks(results)])
