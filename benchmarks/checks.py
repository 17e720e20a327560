"""The types that a benchmark runs in, and the check that precedes any timing."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray


@dataclasses.dataclass(frozen=True)
class Precision:
    file_dtype: str
    product_dtype: str
    options: dict[str, str]
    tolerance: float
    """Of the relative L2 error against the float32 model on the CPU provider. For int8, a multiple of its own."""

    @property
    def input_dtype(self) -> str:
        return "float32" if self.file_dtype == "int8" else self.file_dtype


PRECISIONS = {
    "float16": Precision("float16", "float16", {}, 1e-2),
    "float32": Precision("float32", "float32", {}, 1e-4),
    "mixed": Precision("float32", "float16", {"precision": "fp16"}, 1e-2),
    "tf32": Precision("float32", "tf32", {"precision": "tf32"}, 1e-2),
    "int8": Precision("int8", "int8", {}, 1.5),
}


def cpu_session(model: Path | bytes, *, memory_pattern: bool = True) -> Any:
    """With the memory pattern, the second run takes fresh memory as the first does, and only the third is warm."""
    settings = ort.SessionOptions()
    settings.enable_mem_pattern = memory_pattern
    # Idle threads that spin would slow down whatever is timed next.
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    return ort.InferenceSession(
        model if isinstance(model, bytes) else str(model), settings, providers=["CPUExecutionProvider"]
    )


def checked_error(actual: NDArray[Any], expected: NDArray[Any], tolerance: float) -> float:
    """The relative L2 error. Raises if it is above the tolerance or not a number."""
    if actual.shape != expected.shape:
        raise ValueError(f"the output has the shape {actual.shape}, not {expected.shape}")
    reference = expected.astype(np.float64)
    error = float(np.sqrt(np.square(actual - reference).sum() / np.square(reference).sum()))
    if not error <= tolerance:
        raise ValueError(f"the relative L2 error is {error:.2e}, above {tolerance:.0e}")
    return error
