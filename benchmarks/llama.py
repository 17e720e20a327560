"""Llama checkpoints with random weights, and the files that onnxruntime-genai's builder makes of them."""

import dataclasses
import functools
import hashlib
import importlib.metadata
import json
import os
import sys
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from safetensors.torch import save_file
from tokenizers import Tokenizer, models

from benchmarks import catalogue
from benchmarks.checks import cpu_session
from onnxruntime_ep_vulkan._cli.conversion import convert


@dataclasses.dataclass(frozen=True)
class Shapes:
    """The fields after the name are those of transformers' LlamaConfig."""

    name: str
    num_hidden_layers: int
    hidden_size: int
    intermediate_size: int
    num_attention_heads: int
    num_key_value_heads: int
    vocab_size: int
    max_position_embeddings: int
    rope_theta: float
    rms_norm_eps: float = 1e-5

    @property
    def head_size(self) -> int:
        return self.hidden_size // self.num_attention_heads

    @property
    def checkpoint(self) -> Path:
        return catalogue.FOLDER / f"{self.name}-{_recipe()}"

    def tokens(self, count: int) -> list[int]:
        """The start of one fixed random text."""
        return list(map(int, np.random.default_rng(0).integers(1, self.vocab_size, count)))


SMOLLM2 = Shapes("smollm2-135m", 30, 576, 1536, 9, 3, 49152, 8192, 1e5)
LLAMA = Shapes("llama-3.2-1b", 16, 2048, 8192, 32, 8, 128256, 131072, 5e5)


@functools.cache
def _recipe() -> str:
    versions = [importlib.metadata.version(name) for name in ("torch", "onnxruntime", "onnxruntime-genai")]
    return hashlib.sha256(repr((versions, Path(__file__).read_bytes())).encode()).hexdigest()[:8]


def write_checkpoint(shapes: Shapes) -> None:
    """In Hugging Face's layout, with tied embeddings and a tokenizer that knows only the end of a text."""
    if shapes.checkpoint.is_dir():
        return
    catalogue.FOLDER.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=catalogue.FOLDER) as scratch:
        folder = Path(scratch, "checkpoint")
        folder.mkdir()
        save_file(_weights(shapes), folder / "model.safetensors", {"format": "pt"})
        config = {key: value for key, value in dataclasses.asdict(shapes).items() if key != "name"}
        config |= {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "dtype": "float16"}
        config |= {"tie_word_embeddings": True, "bos_token_id": 0, "eos_token_id": 0}
        (folder / "config.json").write_text(json.dumps(config))
        Tokenizer(models.BPE({"<end>": 0}, [])).save(str(folder / "tokenizer.json"))
        settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<end>"}
        (folder / "tokenizer_config.json").write_text(json.dumps(settings))
        folder.rename(shapes.checkpoint)


def _weights(shapes: Shapes) -> dict[str, Any]:
    hidden, inner, narrow = shapes.hidden_size, shapes.intermediate_size, shapes.num_key_value_heads * shapes.head_size
    layer = {
        "input_layernorm": (hidden,),
        "self_attn.q_proj": (hidden, hidden),
        "self_attn.k_proj": (narrow, hidden),
        "self_attn.v_proj": (narrow, hidden),
        "self_attn.o_proj": (hidden, hidden),
        "post_attention_layernorm": (hidden,),
        "mlp.gate_proj": (inner, hidden),
        "mlp.up_proj": (inner, hidden),
        "mlp.down_proj": (hidden, inner),
    }
    sizes = {"embed_tokens": (shapes.vocab_size, hidden), "norm": (hidden,)}
    sizes |= {f"layers.{i}.{name}": size for i in range(shapes.num_hidden_layers) for name, size in layer.items()}

    def draw(seed: int, size: tuple[int, ...]) -> Any:
        """Every product keeps its input's variance, so that each layer has a say in the logits."""
        values = torch.randn(size, generator=torch.Generator().manual_seed(seed))
        return (1 + 0.1 * values if len(size) == 1 else values.mul_(size[1] ** -0.5)).half()

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        tensors = pool.map(draw, range(len(sizes)), sizes.values())
        return {f"model.{name}.weight": tensor for name, tensor in zip(sizes, tensors, strict=True)}


@dataclasses.dataclass(frozen=True)
class Built:
    shapes: Shapes
    precision: str

    @property
    def folder(self) -> Path:
        return Path(f"{self.shapes.checkpoint}-{self.precision}")

    def build(self) -> None:
        if not self.folder.is_dir():
            print(f"building {self.folder}", file=sys.stderr)
            convert(self.shapes.checkpoint, self.folder, self.precision)

    def expected(self, count: int) -> NDArray[Any]:
        """The CPU provider's logits after the first tokens, which later runs reuse."""
        path = self.folder / f"logits-{count}.npy"
        if not path.exists():
            partial = path.with_suffix(f".{os.getpid()}.npy")
            np.save(partial, self.on_cpu(self.shapes.tokens(count), {}))
            partial.replace(path)
        logits: NDArray[Any] = np.load(path)
        return logits

    def on_cpu(self, tokens: list[int], cache: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
        """The CPU provider's logits after the tokens that follow a full cache, or an empty mapping."""
        session = cpu_session(without_int8_activations(self.folder / "model.onnx"))
        empty = np.zeros((1, self.shapes.num_key_value_heads, 0, self.shapes.head_size), np.float16)
        pasts = {each.name: cache.get(each.name, empty) for each in session.get_inputs() if "past" in each.name}
        total = next(iter(pasts.values())).shape[2] + len(tokens)
        feeds = {"input_ids": np.array([tokens], np.int64), "attention_mask": np.ones((1, total), np.int64)}
        logits: NDArray[Any] = session.run(["logits"], feeds | pasts)[0][0, -1]
        return logits


def without_int8_activations(path: Path) -> Path:
    """A model beside this one, on the same weights, whose MatMulNBits nodes do not allow the input to be rounded."""
    model = onnx.load(path, load_external_data=False)
    for attribute in (each for node in model.graph.node for each in node.attribute if each.name == "accuracy_level"):
        attribute.i = 0
    exact = path.with_name("exact.onnx")
    exact.write_bytes(model.SerializeToString())
    return exact
