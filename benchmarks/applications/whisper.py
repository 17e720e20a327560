"""whisper-tiny as Optimum exports it: an encoder, a decoder without and with a cache, and those two merged."""

import functools
import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from benchmarks import networks
from benchmarks.applications.exporting import export, kept

NAME = "openai/whisper-tiny"
LAYERS, HEADS, HEAD_SIZE, FRAMES, BANDS = 4, 6, 64, 1500, 80
CACHES = [f"{n}.{side}.{part}" for n in range(LAYERS) for side in ("decoder", "encoder") for part in ("key", "value")]


@functools.cache
def _model(pretrained: bool) -> Any:
    from transformers import WhisperConfig, WhisperForConditionalGeneration

    if pretrained:
        return WhisperForConditionalGeneration.from_pretrained(NAME, attn_implementation="eager")
    # The default configuration has whisper-tiny's sizes.
    return networks.randomised(WhisperForConditionalGeneration(WhisperConfig(attn_implementation="eager")))


class _Encoder(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.encoder = model.model.encoder

    def forward(self, features: Any) -> Any:
        return self.encoder(features).last_hidden_state


class _Decoder(torch.nn.Module):  # type: ignore[misc]
    """From the tokens and either the encoder's states or the caches, to the logits and the caches that changed."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: Any, *rest: Any) -> Any:
        from transformers import DynamicCache, EncoderDecoderCache

        own, cross = DynamicCache(), DynamicCache()
        cached = len(rest) > 1
        for layer in range(LAYERS if cached else 0):
            for cache, first in ((own, 4 * layer), (cross, 4 * layer + 2)):
                cache.update(rest[first], rest[first + 1], layer)
                # update() appends to an empty tensor, which would be traced as a copy.
                cache.layers[layer].keys, cache.layers[layer].values = rest[first : first + 2]
        # With a cache, the states only switch cross-attention on.
        states = rest[2][:, 0] if cached else rest[0]
        caches = EncoderDecoderCache(own, cross)
        hidden = self.model.model.decoder(tokens, encoder_hidden_states=states, past_key_values=caches, use_cache=True)
        layers = [cache.layers[n] for n in range(LAYERS) for cache in ((own,) if cached else (own, cross))]
        return self.model.proj_out(hidden[0]), *(part for layer in layers for part in (layer.keys, layer.values))


def _name(part: str, pretrained: bool) -> str:
    return f"whisper-{part}-{'pretrained' if pretrained else 'random'}"


def encoder(pretrained: bool) -> Path:
    def write(path: Path) -> None:
        feeds = {"input_features": np.zeros((1, BANDS, 2 * FRAMES), np.float32)}
        export(_Encoder(_model(pretrained)), feeds, ["last_hidden_state"], {"input_features": {0: "batch"}}, path)

    return kept(_name("encoder", pretrained), __file__, write)


def decoder(pretrained: bool, *, cached: bool) -> Path:
    def write(path: Path) -> None:
        feeds: networks.Feeds = {"input_ids": np.ones((2, 1 if cached else 3), np.int64)}
        free = {"input_ids": {0: "batch"} if cached else {0: "batch", 1: "tokens"}}
        for name in CACHES if cached else ():
            feeds[f"past_key_values.{name}"] = np.zeros((2, HEADS, 5, HEAD_SIZE), np.float32)
            free[f"past_key_values.{name}"] = {0: "batch", 2: "past" if "decoder" in name else "past_frames"}
        if not cached:
            feeds["encoder_hidden_states"] = np.zeros((2, 5, HEADS * HEAD_SIZE), np.float32)
            free["encoder_hidden_states"] = {0: "batch", 1: "frames"}
        outputs = ["logits", *(f"present.{name}" for name in CACHES if not cached or "decoder" in name)]
        free |= {name: {0: "batch", 2: f"{name}.length"} for name in outputs[1:]}
        export(_Decoder(_model(pretrained)), feeds, outputs, free | {"logits": {0: "batch", 1: "tokens"}}, path)

    return kept(_name("cached-decoder" if cached else "decoder", pretrained), __file__, write)


def merged_decoder(pretrained: bool) -> Path:
    def write(path: Path) -> None:
        onnx.save(_merge(*(onnx.load(decoder(pretrained, cached=cached)) for cached in (False, True))), path)

    return kept(_name("merged-decoder", pretrained), __file__, write)


def _merge(first: Any, cached: Any) -> Any:
    """An If on `use_cache_branch`, whose branches capture the inputs and share the weights."""
    inputs = {each.name: each for model in (cached, first) for each in model.graph.input}
    outputs = [each.name for each in first.graph.output]
    # The cached branch returns empty tensors for the encoder's caches, which do not change.
    empty = numpy_helper.from_array(np.zeros((0, HEADS, 1, HEAD_SIZE), np.float32))
    cached.graph.node.extend(helper.make_node("Constant", [], [x], value=empty) for x in outputs if "encoder" in x)
    weights, branches = {}, {}
    for label, graph in (("else_branch", first.graph), ("then_branch", cached.graph)):
        names = {name: name for name in ("", *inputs)}
        for weight in graph.initializer:
            digest = hashlib.sha256(repr(weight.dims).encode() + weight.raw_data).hexdigest()[:16]
            names[weight.name] = weight.name = f"weight.{digest}"
            weights[weight.name] = weight
        for node in graph.node:
            node.name = f"{label}{node.name or node.output[0]}"
            for values in (node.input, node.output):
                values[:] = [names.get(name, f"{label}/{name}") for name in values]
        results = [helper.make_tensor_value_info(f"{label}/{x}", onnx.TensorProto.FLOAT, None) for x in outputs]
        branches[label] = helper.make_graph(graph.node, label, [], results)
    switch = helper.make_tensor_value_info("use_cache_branch", onnx.TensorProto.BOOL, [1])
    results = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs]
    choice = helper.make_node("If", [switch.name], outputs, "choice", **branches)
    graph = helper.make_graph([choice], "merged", [*inputs.values(), switch], results, list(weights.values()))
    return helper.make_model(graph, opset_imports=first.opset_import, ir_version=first.ir_version)
