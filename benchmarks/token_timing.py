"""One way to time decoding, for every side of a comparison."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

STEPS = 64
"""Tokens in a round, after which the cache is rewound."""


def time_tokens(step: Callable[[], object], rewind: Callable[[], object], seconds: float) -> float:
    """Milliseconds a token: the mean within a round, and the median over all rounds but the first."""

    def one_round() -> float:
        rewind()
        start = time.perf_counter()
        for _ in range(STEPS):
            step()
        return (time.perf_counter() - start) * 1e3 / STEPS

    one_round()
    end = time.perf_counter() + seconds
    rounds = [one_round()]
    while time.perf_counter() < end:
        rounds.append(one_round())
    return statistics.median(rounds)


def argmax(logits: NDArray[Any]) -> int:
    """Of float16 values, by their bits: numpy's own takes longer on a large vocabulary than a token does."""
    bits = logits.view(np.int16)
    best = bits.argmax()
    return int(best if bits[best] >= 0 else bits.argmin())
