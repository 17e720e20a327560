"""Steps of one or several sequences, and prompts, through IOBinding with every state on the device."""

import argparse
import dataclasses
import functools
import hashlib
import json
import math
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import onnxruntime_ep_vulkan as vulkan
from benchmarks import catalogue
from benchmarks.checks import PRECISIONS, checked_error, cpu_session
from benchmarks.columns import Result, profile_sections, remarks, result_table, with_speeds
from benchmarks.decoders import graphs, llama_cpp
from benchmarks.decoders.graphs import Shapes
from benchmarks.llama import without_int8_activations
from onnxruntime_ep_vulkan._measure import dispatches, measure, open_session

_TOLERANCE = PRECISIONS["float16"].tolerance
# What a step cannot beat on an H100: reading its weights, and the gap between dependent dispatches.
_BYTES_PER_MS = 3e9
_MS_PER_DISPATCH = 0.002


@dataclasses.dataclass(frozen=True)
class Row:
    shapes: Shapes
    sequences: int = 1
    cached: int = 256
    new: int = 1
    has_peer: bool = True
    seed: int = 0

    @property
    def folder(self) -> Path:
        recipe = hashlib.sha256(repr(self.shapes).encode() + Path(graphs.__file__).read_bytes()).hexdigest()[:8]
        return catalogue.FOLDER / f"decoder-{self.shapes.name}-{recipe}"

    @property
    def text(self) -> NDArray[np.int64]:
        return np.random.default_rng(self.seed).integers(graphs.WORDS, size=(self.sequences, self.cached + self.new))


_LLAMAS = Shapes("1b", 16, 2048, 8192, 32, 8, 64, 128256), Shapes("8b", 32, 4096, 14336, 32, 8, 128, 128256)
ROWS = {
    **{f"{each.name}-{count}": Row(each, count) for each in _LLAMAS for count in (1, 4, 8, 32)},
    **{f"{each.name}-prompt": Row(each, cached=0, new=512) for each in _LLAMAS},
    "gpt-oss-1": Row(Shapes("gpt-oss-20b", 24, 2880, 2880, 64, 8, 64, 201088, experts=32), has_peer=False),
    "qwen3.5-prompt": Row(
        Shapes("qwen3.5-0.8b", 24, 1024, 3584, 8, 2, 256, 248320, state_heads=16), 1, 0, 4096, has_peer=False
    ),
    "0.8b-prompt": Row(Shapes("0.8b", 24, 1024, 4736, 16, 8, 128, 248320), 1, 0, 4096, has_peer=False),
}


def model_files(_arguments: argparse.Namespace) -> list[catalogue.ModelFile]:
    """None are exported: each row writes what it lacks."""
    return []


def _empty_states(session: Any, row: Row, capacity: int) -> dict[str, NDArray[np.float16]]:
    sizes = {"batch": row.sequences, "cached": capacity}
    return {each.name: np.zeros([sizes.get(n, n) for n in each.shape], np.float16) for each in session.get_inputs()[2:]}


def _prepared(session: Any, row: Row, options: dict[str, str]) -> Callable[[], NDArray[Any]]:
    """Fills the caches. Gives a function that runs the row's new tokens, and brings their logits to the host."""
    device_id = int(vulkan.provider(**options)[1]["device_id"])
    binding, text = session.io_binding(), row.text
    states = {name: vulkan.to_device(x, device_id) for name, x in _empty_states(session, row, text.shape[1]).items()}
    for name, value in states.items():
        binding.bind_ortvalue_input(name, value)
        binding.bind_ortvalue_output(name.replace("past", "present"), value)

    def feed(tokens: NDArray[Any], mask: NDArray[Any]) -> NDArray[Any]:
        binding.bind_cpu_input("input_ids", tokens)
        binding.bind_cpu_input("attention_mask", mask)
        binding.bind_output("logits")
        session.run_with_iobinding(binding)
        logits: NDArray[Any] = binding.get_outputs_as_ortvaluevector()[len(states)].numpy()
        return logits

    if row.cached:
        feed(text[:, : row.cached].copy(), np.ones((row.sequences, row.cached), np.int64))
    return functools.partial(feed, text[:, row.cached :].copy(), np.ones_like(text))


def _error(row: Row, options: dict[str, str]) -> float:
    """Of the model's first layers, which run the same kernels. The CPU provider would take minutes for all."""
    path = row.folder / "check.onnx"
    session, exact = open_session(path, options, cpu_fallback=False), cpu_session(without_int8_activations(path))
    states = _empty_states(exact, dataclasses.replace(row, sequences=1), 0)

    def on_cpu(reference: Any, case: Row) -> NDArray[Any]:
        feed = {"input_ids": case.text[-1:], "attention_mask": np.ones_like(case.text[-1:])}
        logits: NDArray[Any] = reference.run(["logits"], feed | states)[0]
        return logits

    # Where two experts tie, rounding picks one. So a mixture is judged by the median of three texts.
    cases = [dataclasses.replace(row, seed=seed) for seed in range(3 if row.shapes.experts else 1)]
    expected = [on_cpu(exact, case) for case in cases]

    def error_of(run: Callable[[Row], NDArray[Any]]) -> float:
        return statistics.median(checked_error(run(x), y, math.inf) for x, y in zip(cases, expected, strict=True))

    error, allowed = error_of(lambda case: _prepared(session, case, options)()[-1:]), _TOLERANCE
    if error > allowed:
        # The model lets activations be rounded to bytes, as they are without matrices. The CPU provider shows the cost.
        allowed += error_of(functools.partial(on_cpu, cpu_session(path)))
    if error > allowed:
        raise ValueError(f"the relative L2 error is {error:.2e}, above {allowed:.1e}")
    return error


def _on_vulkan(row: Row, arguments: argparse.Namespace) -> Result:
    options, path = dict(arguments.option), row.folder / "model.onnx"
    result: Result = {"error": _error(row, options)}
    session = open_session(path, options, cpu_fallback=False)
    step = _prepared(session, row, options)
    if not np.isfinite(step()).all():
        raise ValueError("the logits are not finite")
    result["vulkan_ms"] = measure(step, arguments.seconds).median_ms
    result["rate"] = row.sequences * row.new * 1e3 / result["vulkan_ms"]
    active_bytes = int(session.get_modelmeta().custom_metadata_map["active_bytes"])
    del step, session
    if arguments.profile or row.sequences * row.new == 1:
        with tempfile.TemporaryDirectory() as folder:
            report = Path(folder, "report.json")
            _prepared(open_session(path, options | {"report_path": str(report)}, cpu_fallback=False), row, options)()
            work = dispatches(json.loads(report.read_text()))
        result |= {"dispatches": work} if arguments.profile else {}
        result |= {"floor_ms": active_bytes / _BYTES_PER_MS + len(work) * _MS_PER_DISPATCH} if row.new == 1 else {}
    return result


def _on_llama_cpp(row: Row) -> Result:
    path = row.folder / "model.gguf"
    if not path.exists():
        llama_cpp.write(row.shapes, path)
    rate = llama_cpp.rate(path, row.sequences, row.cached, row.new)
    return {"llama_rate": rate, "llama_ms": row.sequences * row.new * 1e3 / rate}


def run(arguments: argparse.Namespace) -> Iterator[Result]:
    """A result for each row. One side's failure is listed under "failures", and the rest goes on."""
    for name in arguments.decoder_rows:
        print(name, file=sys.stderr)
        row = ROWS[name]
        sides = {"vulkan": functools.partial(_on_vulkan, row, arguments)}
        if not row.folder.is_dir():
            graphs.write(row.shapes, row.folder)
        if row.has_peer and "llama.cpp" in arguments.peers:
            sides["llama.cpp"] = functools.partial(_on_llama_cpp, row)
        result: Result = {"row": name, "failures": []}
        for side, measure_side in sides.items():
            try:
                result |= measure_side()
            except Exception as error:
                result["failures"].append(f"{name} on {side}: {error}")
        yield with_speeds(result)


def describe(results: list[Result], arguments: argparse.Namespace) -> str:
    columns = {
        "row": ("model", "{}"),
        "vulkan_ms": ("Vulkan ms", "{:.3f}"),
        "floor_ms": ("an H100's floor, ms", "{:.3f}"),
        "rate": ("tokens/s", "{:,.0f}"),
        "llama_rate": ("llama.cpp tokens/s", "{:,.0f}"),
        "llama_speed": ("our speed", "{:.2f}x"),
        "error": ("relative error", "{:.1e}"),
    }
    heading = "## Decoders in int4: a step of so many sequences, or a prompt"
    return "\n\n".join(
        [*profile_sections(results, arguments.profile), heading, result_table(columns, results), *remarks(results)]
    )
