"""Sizes for a language model's inputs, which depend on one another: cached tokens, new tokens, and their sum."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from .._genai import CONFIG_FILE, parts, read_config

USUAL_TOKENS = 128
# Fragments of the names of state that does not grow with the decoder's tokens.
_OTHER_STATE = ("cross", "encoder", "conv", "recurrent", "ssm")


class ModelInput(Protocol):
    """What `InferenceSession.get_inputs` lists."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclasses.dataclass(frozen=True)
class Step:
    sizes: dict[str, int]
    """Of free dimensions."""
    cached_tokens: int = 0


class DecoderFile:
    """What a model's inputs do not say, from the genai_config.json that names the file, or else from its graph."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path

    def usual_tokens(self) -> int:
        return min(USUAL_TOKENS, self._configured.get("context_length", USUAL_TOKENS + 1) - 1)

    def vocabulary(self) -> int | None:
        return self._configured.get("vocab_size")

    def size(self, cache: str, what: str) -> int | None:
        """`what` is head_size or window."""
        return self._configured.get(what) or self._in_graph.get(cache, {}).get(what)

    @functools.cached_property
    def _configured(self) -> dict[str, int]:
        if self._path is None or not (self._path.parent / CONFIG_FILE).is_file():
            return {}
        config = read_config(self._path.parent)
        part = next((each for each in parts(config) if self._path.parent / each.filename == self._path), None)
        if part is None:
            return {}
        # A pipeline's stage has the decoder's sizes.
        owner = config["model"][part.name.partition(".")[0]] | part.section
        sliding = owner.get("sliding_window")
        found = {
            "context_length": config["model"].get("context_length"),
            "vocab_size": config["model"].get("vocab_size"),
            "head_size": owner.get("head_size"),
            "window": sliding.get("window_size") if isinstance(sliding, dict) else None,
        }
        return {key: size for key, size in found.items() if isinstance(size, int) and size > 0}

    @functools.cached_property
    def _in_graph(self) -> dict[str, dict[str, int]]:
        try:
            from .._onnx_files import attention_sizes, read_model

            return attention_sizes(read_model(self._path)) if self._path else {}
        except (ImportError, ValueError):  # No onnx package, or an .ort file. A failed run then points to --shape.
            return {}


def is_cache(model_input: ModelInput) -> bool:
    """Of the keys or values of earlier tokens, with the tokens and a head's size as its last two axes."""
    name = model_input.name.lower()
    return "past" in name and len(model_input.shape) >= 4 and not any(part in name for part in _OTHER_STATE)


def is_windowed(model_input: ModelInput) -> bool:
    return is_cache(model_input) and "sliding" in str(model_input.shape[-2])


def decoder_step(inputs: Sequence[ModelInput], given: Mapping[str, int], file: DecoderFile) -> Step:
    """A prompt on an empty cache, or a single token on a filled one, unless the given sizes say otherwise."""
    shapes = {each.name: each.shape for each in inputs if len(each.shape) >= 2}
    caches = [each for each in inputs if is_cache(each)]
    tokens = shapes.get("input_ids") or shapes.get("inputs_embeds")
    sizes: dict[int | str | None, int | None] = {}
    for cache in caches:
        if isinstance(cache.shape[-1], str) and cache.shape[-1] not in given:
            sizes[cache.shape[-1]] = file.size(cache.name, "head_size")
        if is_windowed(cache) and cache.shape[-2] not in given:
            sizes[cache.shape[-2]] = file.size(cache.name, "window")
    if "input_ids" in shapes and not caches:
        # A multimodal model's embedding wants a row of features for each placeholder token, and made-up text has none.
        sizes |= {shapes[name][-2]: 0 for name in ("image_features", "audio_features") if name in shapes}

    def known(axis: int | str | None) -> int | None:
        return given.get(axis) if isinstance(axis, str) else axis

    past = 0
    past_axes = [each.shape[-2] for each in caches if not is_windowed(each)]
    total_axis = shapes.get("attention_mask", [None])[-1]
    # Axes that share a name cannot have the sizes of a cache that grows.
    if caches and tokens and len({tokens[1], total_axis} - {*past_axes}) == 2:
        held = next((size for size in map(known, past_axes) if size is not None), None)
        past, new, total = _lengths(held, known(tokens[1]), known(total_axis), file.usual_tokens())
        sizes |= {tokens[1]: new, total_axis: total} | dict.fromkeys(past_axes, past)
    return Step({axis: size for axis, size in sizes.items() if isinstance(axis, str) and size is not None}, past)


def _lengths(held: int | None, new: int | None, total: int | None, usual: int) -> tuple[int, int, int]:
    """The tokens before, in and after the step. A cache that holds `total` rows or more is a buffer with room in it."""
    if total is not None:
        if new is None:
            new = total - held if held is not None and held < total else min(usual, total)
        return max(total - new, 0), new, total
    if new is None:
        new = 1 if held else usual
    if held is None:
        held = usual if new == 1 else 0
    return held, new, held + new
