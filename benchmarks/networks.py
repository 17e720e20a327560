"""PyTorch networks with random weights that behave like trained ones, and their export to ONNX.

Default initialisation makes a poor check: biases are zero, attention is flat, and a deep convolutional network's signal
vanishes or explodes, so that a wrong kernel can pass and a right float16 one can fail.
"""

import copy
import dataclasses
import logging
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

Feeds = dict[str, NDArray[Any]]


@dataclasses.dataclass(frozen=True)
class Network:
    module: Any
    """A torch module in evaluation mode, from the arrays of `feeds`, in order, to one tensor."""
    feeds: Callable[..., Feeds]
    """Makes inputs from a batch size and, for text, optionally a sequence length."""


class OneOutput(torch.nn.Module):  # type: ignore[misc]
    """Gives a transformers model positional inputs and a single output."""

    def __init__(self, model: Any, inputs: list[str], output: str) -> None:
        super().__init__()
        self.model, self.inputs, self.output = model, inputs, output

    def forward(self, first: Any, second: Any = None, third: Any = None) -> Any:
        return self.model(**dict(zip(self.inputs, (first, second, third), strict=False)))[self.output]


def images(batch: int, size: int) -> Feeds:
    """Noise over patches of colour: pure noise would pool to the same features in every image."""
    random = np.random.default_rng(batch)
    patches = random.standard_normal((batch, 3, 4, 4), dtype=np.float32).repeat(size // 4, 2).repeat(size // 4, 3)
    return {"pixel_values": 0.8 * patches + 0.6 * random.standard_normal(patches.shape, dtype=np.float32)}


def tokens(batch: int, length: int, vocabulary: int) -> Feeds:
    """The first sequence is full, and the others are padded."""
    random = np.random.default_rng([batch, length])
    lengths = np.append(length, random.integers((length + 1) // 2, length + 1, batch - 1))[:, None]
    return {
        "input_ids": random.integers(0, vocabulary, (batch, length)),
        "attention_mask": (np.arange(length) < lengths).astype(np.int64),
        "token_type_ids": (np.arange(length) >= lengths // 2).astype(np.int64),
    }


def resnet(blocks: tuple[int, ...] = (3, 4, 6, 3), size: int = 224, **settings: Any) -> Network:
    """ResNet-50, by default."""
    from torchvision.models.resnet import Bottleneck, ResNet

    torch.manual_seed(0)
    module = ResNet(Bottleneck, list(blocks), **settings)
    return calibrated(module, size, [block.bn3 for block in module.modules() if isinstance(block, Bottleneck)])


def mobilenet(size: int = 224, **settings: Any) -> Network:
    """MobileNetV2."""
    from torchvision.models import MobileNetV2

    torch.manual_seed(0)
    module = MobileNetV2(**settings)
    residual = [block.conv[-1] for block in module.modules() if getattr(block, "use_res_connect", False)]
    return calibrated(module, size, residual)


def vit(attention: str = "sdpa", **settings: Any) -> Network:
    """ViT-B/16, by default."""
    from transformers import ViTConfig, ViTForImageClassification

    config = ViTConfig(num_labels=1000, attn_implementation=attention, **settings)
    model = randomised(ViTForImageClassification(config))
    return Network(OneOutput(model, ["pixel_values"], "logits").eval(), lambda batch: images(batch, config.image_size))


def bert(attention: str = "sdpa", output: str = "pooler_output", **settings: Any) -> Network:
    """bert-base, by default."""
    from transformers import BertConfig, BertModel

    config = BertConfig(attn_implementation=attention, **settings)

    def feeds(batch: int, length: int = 128) -> Feeds:
        return tokens(batch, length, config.vocab_size)

    return Network(OneOutput(randomised(BertModel(config)), list(feeds(1)), output).eval(), feeds)


def pretrained_classifier(name: str) -> Network:
    """An image classifier from huggingface.co, with its real weights."""
    from transformers import AutoModelForImageClassification

    model = AutoModelForImageClassification.from_pretrained(name)
    return Network(OneOutput(model, ["pixel_values"], "logits").eval(), lambda batch: images(batch, 224))


def calibrated(module: Any, size: int, residual_norms: list[Any]) -> Network:
    """Gives each BatchNorm the statistics of its input, and keeps residual branches small, as training does."""
    module.requires_grad_(False)
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.weight.uniform_(0.6, 1.2)
            # With every ReLU centred on its kink, each layer would amplify rounding errors.
            layer.bias.normal_(0.5, 0.3)
        elif isinstance(layer, torch.nn.Linear):
            layer.weight.normal_(0, layer.in_features**-0.5)
            layer.bias.normal_(0, 0.1)
    for norm in residual_norms:
        norm.weight.mul_(0.3)
        norm.bias.normal_(0, 0.1)
    module.train()(torch.from_numpy(images(8, size)["pixel_values"]))
    return Network(module.eval(), lambda batch: images(batch, size))


def randomised(model: Any) -> Any:
    """Fills every parameter of a transformer, with queries and keys large enough for attention to be selective."""
    torch.manual_seed(0)
    for name, parameter in model.requires_grad_(False).named_parameters():
        if name.endswith("bias"):
            parameter.normal_(0, 0.05)
        elif parameter.ndim == 1:
            parameter.uniform_(0.8, 1.2)
        else:
            gain = 1.3 if any(part in name for part in ("query", "key", "q_proj", "k_proj", "q_lin", "k_lin")) else 0.6
            parameter.normal_(0, gain * parameter[0].numel() ** -0.5)
    return model


def fold_batch_norms(module: Any) -> None:
    """Folds each BatchNorm into the convolution declared just before it."""
    for parent in list(module.modules()):
        children = list(parent.named_children())
        for (conv_name, conv), (norm_name, norm) in zip(children, children[1:], strict=False):  # noqa: RUF007
            if isinstance(conv, torch.nn.Conv2d) and isinstance(norm, torch.nn.BatchNorm2d):
                setattr(parent, conv_name, torch.nn.utils.fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, torch.nn.Identity())


def cast(feeds: Feeds, dtype: str) -> Feeds:
    return {name: array.astype(dtype) if array.dtype.kind == "f" else array for name, array in feeds.items()}


def export(
    module: Any, feeds: Feeds, path: Path, dtype: str, *, dynamic: bool, dynamo: bool = True, opset: int = 20
) -> None:
    """Writes one ONNX file, whose batch and sequence sizes are free if `dynamic`."""
    arguments = tuple(map(torch.from_numpy, cast(feeds, dtype).values()))
    axes = [{0: "batch", 1: "sequence"} if argument.ndim == 2 else {0: "batch"} for argument in arguments]
    free = {"dynamic_shapes": tuple(axes)} if dynamo else {"dynamic_axes": dict(zip(feeds, axes, strict=True))}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module if dtype == "float32" else copy.deepcopy(module).to(getattr(torch, dtype)),
            arguments,
            str(path),
            input_names=list(feeds),
            output_names=["output"],
            opset_version=opset,
            dynamo=dynamo,
            external_data=False,
            verbose=False,
            **(free if dynamic else {}),
        )
