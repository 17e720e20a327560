"""An application's model with its inputs and its check."""

import dataclasses
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks import networks
from benchmarks.networks import Feeds


@dataclasses.dataclass(frozen=True)
class Case:
    model: Path
    feeds: Feeds
    tolerance: float = 1e-3
    compared: int = 0
    """The output that is checked."""
    float32_model: Path | None = None
    """What the CPU provider runs in place of a float16 model, which it would only widen again at each node."""
    resident: tuple[str, ...] = ()
    """Inputs that are the same in every run, so that an application leaves them on the device."""


def normal(*shape: int) -> NDArray[np.float32]:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def image(height: int, width: int) -> Feeds:
    square = networks.images(1, -(-max(height, width) // 4) * 4)["pixel_values"]
    return {"pixel_values": np.ascontiguousarray(square[..., :height, :width])}
