"""The peer to beat at decoding: PyTorch with packed projections and a static cache, compiled, as one CUDA graph.

A peer lives in a process of its own, so that it compiles while the other models are being built.
"""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch.nn import functional

from benchmarks.llama import Shapes
from benchmarks.token_timing import STEPS, time_tokens

_WARM_UP_CALLS = 3
_steps: list[tuple[Callable[[], object], Callable[[], object]]] = []


class Llama:
    def __init__(self, shapes: Shapes, capacity: int, device: str, dtype: Any) -> None:
        weights = load_file(shapes.checkpoint / "model.safetensors", device)

        def take(prefix: str, *names: str) -> Any:
            return torch.cat([weights.pop(f"model.{prefix}{name}.weight") for name in names]).to(dtype)

        self._shapes, self._embedding, self._last_norm = shapes, take("", "embed_tokens"), take("", "norm")
        self._layers = [
            (
                take(f"layers.{i}.", "input_layernorm"),
                take(f"layers.{i}.self_attn.", "q_proj", "k_proj", "v_proj"),
                take(f"layers.{i}.self_attn.", "o_proj"),
                take(f"layers.{i}.", "post_attention_layernorm"),
                take(f"layers.{i}.mlp.", "gate_proj", "up_proj"),
                take(f"layers.{i}.mlp.", "down_proj"),
            )
            for i in range(shapes.num_hidden_layers)
        ]
        size = (1, shapes.num_key_value_heads, capacity, shapes.head_size)
        self._caches = [[torch.zeros(size, dtype=dtype, device=device) for _ in "kv"] for _ in self._layers]
        self._slots = torch.arange(capacity, device=device)
        exponents = torch.arange(0, shapes.head_size, 2, device=device) / shapes.head_size
        angles = torch.outer(self._slots.float(), shapes.rope_theta**-exponents)
        self._cos, self._sin = angles.cos().to(dtype), angles.sin().to(dtype)

    def logits(self, tokens: Any, positions: Any) -> Any:
        """Writes the tokens into the cache at the positions, and predicts the one after the last."""
        shapes, x = self._shapes, self._embedding[tokens]
        heads, groups = shapes.num_attention_heads, shapes.num_key_value_heads
        cos, sin = self._cos[positions], self._sin[positions]
        # The heads that share a key are rows of one query, so that the cache is not repeated for them.
        hidden = (self._slots > positions[:, None]).repeat(heads // groups, 1)
        mask = x.new_zeros(hidden.shape).masked_fill(hidden, -torch.inf)[None, None]

        def norm(x: Any, weight: Any) -> Any:
            return functional.rms_norm(x, weight.shape, weight, shapes.rms_norm_eps)

        def rotate(x: Any) -> Any:
            first, second = x.chunk(2, -1)
            return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)

        for (norm1, qkv, out, norm2, gate_up, down), (keys, values) in zip(self._layers, self._caches, strict=True):
            packed = functional.linear(norm(x, norm1), qkv).view(1, len(tokens), -1, shapes.head_size).transpose(1, 2)
            query, key, value = packed.split([heads, groups, groups], 1)
            keys[:, :, positions], values[:, :, positions] = rotate(key), value
            query = rotate(query).reshape(1, groups, -1, shapes.head_size)
            mixed = functional.scaled_dot_product_attention(query, keys, values, mask)
            x = x + functional.linear(mixed.reshape(heads, len(tokens), -1).transpose(0, 1).flatten(1), out)
            gate, up = functional.linear(norm(x, norm2), gate_up).chunk(2, -1)
            x = x + functional.linear(functional.silu(gate) * up, down)
        return functional.linear(norm(x[-1:], self._last_norm), self._embedding)[0]


class Peer:
    """Starts to compile at once, and leaves the GPU idle from `first_logits` on, except in `time`."""

    def __init__(self, shapes: Shapes, cached: int) -> None:
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self.first_logits = self._process.submit(_prepare, shapes, cached)

    def time(self, seconds: float) -> float:
        """Milliseconds a token."""
        return self._process.submit(_time, seconds).result()

    def close(self) -> None:
        self._process.shutdown()


def _prepare(shapes: Shapes, cached: int) -> NDArray[Any]:
    torch.set_grad_enabled(False)
    model = Llama(shapes, cached + STEPS, "cuda", torch.float16)
    text, positions = torch.tensor(shapes.tokens(cached + 1), device="cuda"), torch.arange(cached + 1, device="cuda")
    model.logits(text[:-1], positions[:-1])
    token, position = text[-1:].clone(), positions[-1:].clone()

    def advance() -> Any:
        logits = model.logits(token, position)
        token.copy_(logits.argmax(0, keepdim=True))
        position.add_(1)
        return logits

    def rewind() -> None:
        token.copy_(text[-1:])
        position.fill_(cached)

    compiled, stream, graph = torch.compile(advance, fullgraph=True), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(_WARM_UP_CALLS):
            compiled()
    with torch.cuda.graph(graph, stream=stream):
        logits = compiled()

    # The graph refers to the weights but does not own them, so the function has to.
    def step(_weights: object = compiled) -> int:
        graph.replay()
        return int(token.item())

    _steps.append((step, rewind))
    rewind()
    step()
    first: NDArray[Any] = logits.cpu().numpy()
    return first


def _time(seconds: float) -> float:
    return time_tokens(*_steps[-1], seconds)
