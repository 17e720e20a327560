"""How far a result lies from its reference."""

import dataclasses
from typing import Any

import numpy as np


@dataclasses.dataclass(frozen=True)
class Difference:
    relative_error: float | None = None
    """The L2 norm of the error over that of the reference. None where that has no meaning."""
    largest_error: float | None = None
    mismatch: str | None = None
    """What differs in a way that no tolerance excuses."""

    def exceeds(self, tolerance: float) -> bool:
        return self.mismatch is not None or (self.relative_error or 0) > tolerance


def difference(got: Any, want: Any) -> Difference:
    """Takes what `InferenceSession.run` returns for an output: an array, a sequence, a map or None."""
    if isinstance(want, dict):
        return difference([got.get(key, np.nan) for key in want], list(want.values()))
    if isinstance(want, list):
        if len(got) != len(want):
            return Difference(mismatch=f"{len(got)} items, expected {len(want)}")
        parts = map(difference, got, want)
        return max(parts, key=lambda x: (x.mismatch is not None, x.relative_error or 0), default=Difference(0, 0))
    got, want = np.asarray(got), np.asarray(want)
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return Difference(mismatch=f"{got.dtype} {list(got.shape)}, expected {want.dtype} {list(want.shape)}")
    if want.dtype.kind == "f":
        finite = np.isfinite(got) & np.isfinite(want)
        wrong = np.count_nonzero(~finite & (got != want) & ~(np.isnan(got) & np.isnan(want)))
        sizes = _sizes(got[finite], want[finite])
        return Difference(*sizes, f"NaN or infinity differs in {wrong} of {want.size} elements" if wrong else None)
    wrong = np.count_nonzero(got != want)
    mismatch = f"{wrong} of {want.size} elements differ" if wrong else None
    return Difference(*_sizes(got, want), mismatch) if want.dtype.kind in "iub" else Difference(mismatch=mismatch)


def _sizes(got: Any, want: Any) -> tuple[float, float]:
    got, want = got.astype(np.float64).ravel(), want.astype(np.float64).ravel()
    # Scaling keeps the squares of large float64 values finite.
    scale = max(np.abs(got).max(initial=0), np.abs(want).max(initial=0)) or 1
    error = got / scale - want / scale
    # Against a reference of zeros, the error counts as it is.
    relative = np.linalg.norm(error) / (np.linalg.norm(want / scale) or 1 / scale)
    return float(relative), float(np.abs(error).max(initial=0) * scale)
