"""An ESRGAN-like 2x upscaler and Stable Diffusion 1.5's UNet, with random weights."""

import itertools
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from benchmarks import networks
from benchmarks.applications.exporting import export, kept

_SLOPE = 0.2
_HEADS, _GROUPS, _TEXT_TOKENS, _TEXT_WIDTH = 8, 32, 77, 768


def _convolution(inputs: int, outputs: int, stride: int = 1) -> Any:
    return nn.Conv2d(inputs, outputs, 3, stride, 1)


class _Dense(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        self.growing = nn.ModuleList(_convolution(width + n * width // 2, width // 2) for n in range(4))
        self.last = _convolution(3 * width, width)

    def forward(self, x: Any) -> Any:
        features = [x]
        for layer in self.growing:
            features.append(functional.leaky_relu(layer(torch.cat(features, 1)), _SLOPE))
        return x + 0.2 * self.last(torch.cat(features, 1))


class _Upscaler(nn.Module):  # type: ignore[misc]
    """As Real-ESRGAN does for 2x, it works at half the input's size and enlarges twice."""

    def __init__(self, blocks: int, width: int) -> None:
        super().__init__()
        self.first = nn.Sequential(nn.PixelUnshuffle(2), _convolution(12, width))
        self.blocks = nn.ModuleList(nn.Sequential(*(_Dense(width) for _ in range(3))) for _ in range(blocks))
        self.join = _convolution(width, width)
        self.last = nn.Sequential()
        for enlarge in (nn.Upsample(scale_factor=2), nn.Upsample(scale_factor=2), nn.Identity()):
            self.last.extend([enlarge, _convolution(width, width), nn.LeakyReLU(_SLOPE)])
        self.last.append(_convolution(width, 3))

    def forward(self, pixels: Any) -> Any:
        x = first = self.first(pixels)
        for block in self.blocks:
            x = x + 0.2 * block(x)
        return self.last(first + self.join(x))


def upscaler(dtype: str, blocks: int = 6, width: int = 64) -> Path:
    """For images of any even size. Real-ESRGAN comes with 6 and with 23 blocks."""

    def write(path: Path) -> None:
        module = networks.randomised(_Upscaler(blocks, width)).to(getattr(torch, dtype))
        feeds = networks.cast(networks.images(1, 16), dtype)
        export(module, feeds, ["output"], {name: {2: f"{name}_h", 3: f"{name}_w"} for name in (*feeds, "output")}, path)

    return kept(f"upscaler-{blocks}-{width}-{dtype}", __file__, write)


def _normed(inputs: int, outputs: int) -> Any:
    return nn.Sequential(nn.GroupNorm(_GROUPS, inputs), nn.SiLU(), _convolution(inputs, outputs))


class _Attention(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, context: int) -> None:
        super().__init__()
        self.norm, self.out = nn.LayerNorm(width), nn.Linear(width, width)
        self.query, self.key, self.value = (nn.Linear(n, width, bias=False) for n in (width, context, context))

    def forward(self, x: Any, context: Any = None) -> Any:
        normed = self.norm(x)
        context = normed if context is None else context
        parts = self.query(normed), self.key(context), self.value(context)
        heads = (part.reshape(*part.shape[:2], _HEADS, -1).transpose(1, 2) for part in parts)
        return x + self.out(functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2))


class _Transformer(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Sequential(nn.GroupNorm(_GROUPS, width), nn.Conv2d(width, width, 1))
        self.own, self.cross = _Attention(width, width), _Attention(width, _TEXT_WIDTH)
        self.widen = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 8 * width))
        self.narrow, self.last = nn.Linear(4 * width, width), nn.Conv2d(width, width, 1)

    def forward(self, image: Any, text: Any) -> Any:
        x = self.cross(self.own(self.first(image).flatten(2).transpose(1, 2)), text)
        values, gates = self.widen(x).chunk(2, -1)
        x = x + self.narrow(values * functional.gelu(gates))
        return image + self.last(x.transpose(1, 2).reshape(image.shape))


class _Block(nn.Module):  # type: ignore[misc]
    """A residual block that is told the time step, then perhaps a transformer that is told the text."""

    def __init__(self, inputs: int, width: int, time_width: int, *, attends: bool) -> None:
        super().__init__()
        self.first, self.time, self.second = _normed(inputs, width), nn.Linear(time_width, width), _normed(width, width)
        self.shortcut = nn.Identity() if inputs == width else nn.Conv2d(inputs, width, 1)
        self.transformer = _Transformer(width) if attends else None

    def forward(self, x: Any, time: Any, text: Any) -> Any:
        x = self.shortcut(x) + self.second(self.first(x) + self.time(functional.silu(time))[..., None, None])
        return x if self.transformer is None else self.transformer(x, text)


class _UNet(nn.Module):  # type: ignore[misc]
    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        base, last, time = widths[0], len(widths) - 1, 4 * widths[0]
        self.frequencies = torch.exp(torch.arange(base // 2) * -math.log(10000) / (base // 2))
        self.time = nn.Sequential(nn.Linear(base, time), nn.SiLU(), nn.Linear(time, time))
        self.down, self.up = nn.ModuleList([_convolution(4, base)]), nn.ModuleList()
        skips = [base]
        for (level, width), step in itertools.product(enumerate(widths), range(3)):
            if step < 2 or level < last:
                layer = (
                    _Block(skips[-1], width, time, attends=level < last) if step < 2 else _convolution(width, width, 2)
                )
                self.down.append(layer)
                skips.append(width)
        inputs = widths[-1]
        self.middle = nn.ModuleList(_Block(inputs, inputs, time, attends=attends) for attends in (True, False))
        for level, width in reversed(list(enumerate(widths))):
            for _ in range(3):
                self.up.append(_Block(inputs + skips.pop(), width, time, attends=level < last))
                inputs = width
            self.up.append(
                nn.Sequential(nn.Upsample(scale_factor=2), _convolution(width, width)) if level else _normed(base, 4)
            )

    def forward(self, x: Any, step: Any, text: Any) -> Any:
        angles = step.float()[:, None] * self.frequencies
        time = self.time(torch.cat([angles.cos(), angles.sin()], -1).to(x.dtype))
        skips = []
        for layer in self.down:
            x = layer(x, time, text) if isinstance(layer, _Block) else layer(x)
            skips.append(x)
        for layer in self.middle:
            x = layer(x, time, text)
        for layer in self.up:
            x = layer(torch.cat([x, skips.pop()], 1), time, text) if isinstance(layer, _Block) else layer(x)
        return x


def unet_feeds(size: int) -> networks.Feeds:
    """A step with classifier-free guidance, on a latent image that is an eighth of the picture's size."""
    random = np.random.default_rng(size)
    return {
        "sample": random.standard_normal((2, 4, size, size), np.float32),
        "timestep": np.array([500, 500]),
        "encoder_hidden_states": random.standard_normal((2, _TEXT_TOKENS, _TEXT_WIDTH), np.float32),
    }


def unet(widths: tuple[int, ...] = (320, 640, 1280, 1280)) -> Path:
    """In float16. The default has Stable Diffusion 1.5's 860 million weights."""

    def write(path: Path) -> None:
        free = {name: {0: "batch", 2: "height", 3: "width"} for name in ("sample", "output")}
        free |= {"timestep": {0: "batch"}, "encoder_hidden_states": {0: "batch"}}
        module = networks.randomised(_UNet(widths)).half()
        export(module, networks.cast(unet_feeds(2 ** len(widths)), "float16"), ["output"], free, path)

    return kept(f"unet-{'-'.join(map(str, widths))}", __file__, write)
