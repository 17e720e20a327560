"""llama.cpp's own benchmarks, on a GGUF file of a Llama's shapes. Its Q4_0 is int4 in the same blocks as ours."""

import importlib.util
import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.decoders.graphs import BLOCK, Shapes, Weights
from benchmarks.token_timing import STEPS

_PROGRAMS = "llama-bench", "llama-batched-bench"
# All layers on the GPU, and a prompt in one piece.
_COMMON = "-dev", "Vulkan0", "-ngl", "99", "-t", "4", "-ub", "2048"


def available() -> bool:
    return all(map(shutil.which, _PROGRAMS)) and importlib.util.find_spec("gguf") is not None


def write(shapes: Shapes, path: Path) -> None:
    import gguf

    partial, draw = path.with_suffix(".partial"), Weights()
    writer = gguf.GGUFWriter(partial, "llama")
    writer.add_context_length(8192)
    writer.add_embedding_length(shapes.hidden)
    writer.add_feed_forward_length(shapes.inner)
    writer.add_block_count(shapes.layers)
    writer.add_head_count(shapes.heads)
    writer.add_head_count_kv(shapes.key_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(shapes.vocabulary)
    writer.add_tokenizer_model("none")

    hidden, inner, keys = shapes.hidden, shapes.inner, shapes.key_heads * shapes.head_size
    layer = {
        "attn_q": (hidden, hidden),
        "attn_k": (keys, hidden),
        "attn_v": (keys, hidden),
        "attn_output": (hidden, hidden),
    }
    layer |= {"ffn_gate": (inner, hidden), "ffn_up": (inner, hidden), "ffn_down": (hidden, inner)}
    matrices = dict.fromkeys(("token_embd", "output"), (shapes.vocabulary, hidden))
    matrices |= {f"blk.{i}.{name}": size for i in range(shapes.layers) for name, size in layer.items()}
    for name, (columns, depth) in matrices.items():
        scales = draw.scales(columns, depth=depth)[..., None].view(np.uint8)
        blocks = np.concatenate([scales, draw.codes(columns, depth // BLOCK, BLOCK // 2)], axis=-1)
        writer.add_tensor(f"{name}.weight", blocks.reshape(columns, -1), raw_dtype=gguf.GGMLQuantizationType.Q4_0)
    for name in ("output", *(f"blk.{i}.{part}" for i in range(shapes.layers) for part in ("attn", "ffn"))):
        writer.add_tensor(f"{name}_norm.weight", np.ones(hidden, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.replace(path)


def rate(path: Path, sequences: int, cached: int, new: int) -> float:
    """Tokens a second. Each case runs twice, and the first time includes compiling its shaders."""
    if sequences > 1:
        sizes = (
            "-c",
            sequences * 2 * (cached + STEPS),
            "-npp",
            cached,
            "-ntg",
            STEPS,
            "-npl",
            f"{sequences},{sequences}",
        )
        return float(_last_record(_PROGRAMS[1], path, "-fa", "on", *sizes, "--output-format", "jsonl")["speed_tg"])
    work = ("-p", 0, "-n", f"{STEPS},{STEPS}", "-d", cached) if cached else ("-p", f"{new},{new}", "-n", 0)
    return float(_last_record(_PROGRAMS[0], path, "-fa", 1, *work, "-o", "jsonl")["avg_ts"])


def _last_record(program: str, path: Path, *arguments: object) -> Any:
    command = [program, "-m", str(path), *_COMMON, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    records = [json.loads(line) for line in (done.stdout + done.stderr).splitlines() if line.startswith("{")]
    if done.returncode != 0 or not records:
        raise RuntimeError(f"{program} failed: {done.stderr[-500:]}")
    return records[-1]
