"""Small networks with random weights, and the ways in which PyTorch exports them."""

import functools
import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from benchmarks import catalogue, networks

LAYERS = 2
_TRANSFORMER = {"hidden_size": 64, "num_attention_heads": 2, "num_hidden_layers": LAYERS, "intermediate_size": 128}
# The dynamo exporter writes opset 18 and up.
_OPSETS = {"torchscript": range(14, 21), "dynamo": range(18, 21)}
# Each of these opsets spells something anew: LayerNormalization comes in 17, and Gelu in 20.
_FLOAT16_OPSETS = {"torchscript": (14, 17, 20), "dynamo": (18, 20)}


class Variant(NamedTuple):
    family: str
    attention: str | None
    exporter: str
    opset: int
    dtype: str
    dynamic: bool

    def __str__(self):
        shapes = "dynamic" if self.dynamic else "static"
        return "-".join(filter(None, [self.family, self.attention, self.exporter, str(self.opset), self.dtype, shapes]))


def _variants():
    transformers = [(family, attention) for family in ("vit", "bert") for attention in ("eager", "sdpa")]
    for family, attention in [("resnet", None), ("mobilenet", None), *transformers]:
        for exporter, opsets in _OPSETS.items():
            variant = functools.partial(Variant, family, attention, exporter)
            ends = (opsets[0], opsets[-1])
            yield from (variant(opset, "float32", True) for opset in (opsets if attention else ends))
            yield from (
                variant(opset, "float16", True) for opset in (_FLOAT16_OPSETS[exporter] if attention else ends[1:])
            )
            yield variant(opsets[0], "float32", False)


def _is_valid_onnx(variant):
    """TorchScript makes masked float16 sdpa return float32, and no provider loads the LayerNormalization after it."""
    return (variant.exporter, variant.attention, variant.dtype) != (
        "torchscript",
        "sdpa",
        "float16",
    ) or variant.opset < 17


VARIANTS = list(filter(_is_valid_onnx, _variants()))


@functools.cache
def network(family, attention):
    if family == "resnet":
        return networks.resnet((2, 1, 1, 1), size=64, width_per_group=8, num_classes=10)
    if family == "mobilenet":
        stages = [[1, 16, 1, 1], [6, 24, 2, 2], [6, 32, 2, 2], [6, 64, 1, 2]]
        return networks.mobilenet(size=64, inverted_residual_setting=stages, num_classes=10)
    if family == "vit":
        return networks.vit(attention, image_size=64, **_TRANSFORMER)
    return networks.bert(attention, vocab_size=500, max_position_embeddings=128, **_TRANSFORMER)


def sizes(variant):
    """The arguments of `Network.feeds` to test with. The model is exported at the first."""
    every = [(2, 24), (1, 7), (3, 70), (2, 1)] if variant.family == "bert" else [(2,), (1,), (3,)]
    return every if variant.dynamic else every[:1]


def export(variant, path):
    built = network(variant.family, variant.attention)
    settings = {"dynamic": variant.dynamic, "dynamo": variant.exporter == "dynamo", "opset": variant.opset}
    networks.export(built.module, built.feeds(*sizes(variant)[0]), path, variant.dtype, **settings)


def exported(variant):
    """The variant's file. Exporting takes far longer than testing, so it is kept with the benchmarks' models."""
    recipe = hashlib.sha256(catalogue.recipe().encode() + Path(__file__).read_bytes()).hexdigest()[:8]
    path = catalogue.FOLDER / f"small-{recipe}" / f"{variant}.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}.onnx")
        export(variant, partial)
        partial.replace(path)
    return path
