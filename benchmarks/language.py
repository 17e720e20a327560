"""Greedy decoding and prompts on builder-made language models, beside compiled PyTorch."""

import argparse
import contextlib
import dataclasses
import functools
import importlib.util
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, Literal

import onnxruntime_ep_vulkan as vulkan
from benchmarks.catalogue import ModelFile
from benchmarks.checks import PRECISIONS, checked_error
from benchmarks.columns import profile_sections, remarks, result_table
from benchmarks.llama import LLAMA, SMOLLM2, Built, write_checkpoint
from benchmarks.llama_torch import Peer
from benchmarks.token_timing import STEPS, argmax, time_tokens
from examples.decode_with_cache import Decoder
from onnxruntime_ep_vulkan._genai import EXTRA_ADVICE, import_genai, read_config
from onnxruntime_ep_vulkan._measure import dispatches, measure, open_session

Result = dict[str, Any]

_TOLERANCE = PRECISIONS["float16"].tolerance
# Beyond this many tokens the CPU provider would take most of the benchmark's time, and checks only the last step.
_LONGEST_CPU_PROMPT = 1024
# Enough for the provider to give up the scratch memory of the prompt.
_REPORTED_STEPS = 40
# genai's cache has its full length from the start. This is the command's default.
_GENAI_CONTEXT = 4096


@dataclasses.dataclass(frozen=True)
class Row:
    model: Built
    kind: Literal["decode", "genai", "prompt"] = "decode"
    tokens: int = 256
    """In the cache, or in the prompt."""

    @property
    def checked_tokens(self) -> int:
        return self.tokens + (self.kind != "prompt")


_INT4 = Built(LLAMA, "int4")
ROWS = {
    "smollm2-fp16": Row(Built(SMOLLM2, "fp16")),
    "llama-fp16": Row(Built(LLAMA, "fp16")),
    "llama-int4": Row(_INT4),
    "llama-int4-4096": Row(_INT4, tokens=4096),
    "llama-int4-genai": Row(_INT4, "genai"),
    "llama-int4-prompt": Row(_INT4, "prompt", 512),
}


def model_files(_arguments: argparse.Namespace) -> list[ModelFile]:
    """None are exported: see `build_missing`."""
    return []


def _require_genai() -> None:
    if importlib.util.find_spec("onnxruntime_genai") is None:
        raise ImportError(f"the language suite's models are built by onnxruntime-genai: {EXTRA_ADVICE}")


def build_missing(arguments: argparse.Namespace) -> None:
    _require_genai()
    rows = [ROWS[name] for name in arguments.language_rows]

    def build(model: Built) -> None:
        model.build()
        for count in {row.checked_tokens for row in rows if row.model == model and row.tokens <= _LONGEST_CPU_PROMPT}:
            model.expected(count)

    for row in rows:
        write_checkpoint(row.model.shapes)
    # A builder is a process of its own, which takes several gigabytes and a few cores.
    with ThreadPoolExecutor(max(1, (os.cpu_count() or 1) // 4)) as pool:
        list(pool.map(build, dict.fromkeys(row.model for row in rows)))


def run(arguments: argparse.Namespace) -> Iterator[Result]:
    """A result for each row. One side's failure is listed under "failures", and the rest goes on."""
    _require_genai()
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    rows = {name: ROWS[name] for name in arguments.language_rows}
    with contextlib.ExitStack() as stack:
        peers = {}
        for name, row in rows.items():
            if "cuda" in arguments.peers and row.model.precision == "fp16":
                write_checkpoint(row.model.shapes)
                peers[name] = stack.enter_context(contextlib.closing(Peer(row.model.shapes, row.tokens)))
        build_missing(arguments)
        wait([peer.first_logits for peer in peers.values()])

        for name, row in rows.items():
            print(name, file=sys.stderr)
            through = [_through_genai] if row.kind == "genai" else [_through_binding, _reported]
            sides = [("vulkan", functools.partial(each, row, arguments)) for each in through]
            if name in peers:
                sides.append(("cuda", functools.partial(_on_cuda, row, arguments, peers[name])))
            result: Result = {"row": name, "tokens": row.tokens, "failures": []}
            for side, measure_side in sides:
                try:
                    result |= measure_side()
                except Exception as error:
                    result["failures"].append(f"{name} on {side}: {error}")
            yield result


def _on_cuda(row: Row, arguments: argparse.Namespace, peer: Peer) -> Result:
    error = checked_error(peer.first_logits.result(), row.model.expected(row.checked_tokens), _TOLERANCE)
    return {"cuda_error": error, "cuda_ms": peer.time(arguments.seconds)}


def _decoder(row: Row, options: dict[str, str]) -> Decoder:
    session = open_session(row.model.folder / "model.onnx", options, cpu_fallback=False)
    device_id = int(vulkan.provider(**options)[1]["device_id"])
    return Decoder(session, read_config(row.model.folder)["model"]["decoder"], row.tokens + STEPS, device_id)


def _through_binding(row: Row, arguments: argparse.Namespace) -> Result:
    decoder, text = _decoder(row, dict(arguments.option)), row.model.shapes.tokens(row.checked_tokens)
    first_length, first_tokens = (0, text) if row.kind == "prompt" else (row.tokens, text[-1:])
    tokens = first_tokens

    def step() -> None:
        nonlocal tokens
        tokens = [argmax(decoder.feed(tokens))]

    def rewind() -> None:
        nonlocal tokens
        decoder.length, tokens = first_length, first_tokens

    if first_length:
        decoder.feed(text[:first_length])
    if row.tokens > _LONGEST_CPU_PROMPT:
        cache = {name: value.numpy()[:, :, :first_length].copy() for name, value in decoder.cache.items()}
        expected = row.model.on_cpu(first_tokens, cache)
    else:
        expected = row.model.expected(row.checked_tokens)
    logits = decoder.feed(first_tokens).copy()
    error = checked_error(logits, expected, _TOLERANCE)

    def prompt() -> None:
        rewind()
        step()

    if row.kind == "prompt":
        milliseconds = measure(prompt, arguments.seconds).median_ms
    else:
        milliseconds = time_tokens(step, rewind, arguments.seconds)
    rewind()
    if decoder.feed(first_tokens).tobytes() != logits.tobytes():
        raise ValueError("the last run's bits differ from the first's")
    return {"error": error, "vulkan_ms": milliseconds, "rate": len(first_tokens) * 1e3 / milliseconds}


def _reported(row: Row, arguments: argparse.Namespace) -> Result:
    """What a step is made of, from a session of its own because timestamps slow a run down."""
    with tempfile.TemporaryDirectory() as folder:
        path, text = Path(folder, "report.json"), row.model.shapes.tokens(row.tokens)
        decoder, reports = _decoder(row, dict(arguments.option) | {"report_path": str(path)}), []
        decoder.feed(text)
        for _ in range(_REPORTED_STEPS):
            if row.kind == "prompt":
                decoder.length = 0
            decoder.feed(text if row.kind == "prompt" else text[:1])
            reports.append(json.loads(path.read_text()))
        cache_bytes = sum(value.tensor_size_in_bytes() for value in decoder.cache.values())
        del decoder
    before, last = reports[-2:]
    result: Result = {
        "dispatch_count": len(dispatches(last)),
        "submissions": last["counts"]["submissions"] - before["counts"]["submissions"],
    }
    if row.kind == "decode":
        needed = (row.model.folder / "model.onnx.data").stat().st_size + cache_bytes
        result |= {"memory": last["memory"], "memory_ratio": last["memory"]["device"] / needed}
    return result | ({"dispatches": dispatches(last)} if arguments.profile else {})


def _through_genai(row: Row, arguments: argparse.Namespace) -> Result:
    genai, text = import_genai(), row.model.shapes.tokens(row.checked_tokens)
    model = genai.Model(vulkan.genai_config(row.model.folder, cpu_fallback=False, **dict(arguments.option)))
    parameters = genai.GeneratorParams(model)
    length = min(_GENAI_CONTEXT, row.model.shapes.max_position_embeddings)
    parameters.set_search_options(max_length=length, min_length=length, do_sample=False)
    generator = genai.Generator(model, parameters)
    generator.append_tokens(text)

    def rewind() -> None:
        generator.rewind_to(row.tokens)
        generator.append_tokens(text[-1:])
        generator.generate_next_token()  # From the logits at hand, so that each timed step runs the model.

    def step() -> object:
        generator.generate_next_token()
        return generator.get_next_tokens()

    milliseconds = time_tokens(step, rewind, arguments.seconds)
    generator.rewind_to(row.tokens)
    generator.append_tokens(text[-1:])
    error = checked_error(generator.get_logits().ravel(), row.model.expected(row.checked_tokens), _TOLERANCE)
    return {"error": error, "vulkan_ms": milliseconds, "rate": 1e3 / milliseconds}


def describe(results: list[Result], arguments: argparse.Namespace) -> str:
    columns = {
        "row": ("model", "{}"),
        "tokens": ("tokens", "{}"),
        "vulkan_ms": ("Vulkan ms", "{:.3f}"),
        "cuda_ms": ("PyTorch ms", "{:.3f}"),
        "rate": ("tokens/s", "{:,.0f}"),
        "share": ("of llama-int4", "{:.0%}"),
        "dispatch_count": ("dispatches", "{}"),
        "submissions": ("submissions", "{}"),
        "memory_ratio": ("memory / (weights + cache)", "{:.3f}"),
        "error": ("relative error", "{:.1e}"),
    }
    base = next((each.get("rate") for each in results if each["row"] == "llama-int4"), None)
    rows = [
        each | {"share": each["rate"] / base}
        if base and "rate" in each and each["row"] in ("llama-int4-4096", "llama-int4-genai")
        else each
        for each in results
    ]
    heading = "## Language models: a greedy token after those in the cache, or a whole prompt"
    return "\n\n".join(
        [*profile_sections(results, arguments.profile), heading, result_table(columns, rows), *remarks(results)]
    )
