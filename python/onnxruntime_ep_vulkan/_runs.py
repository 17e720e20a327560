"""Runs a session on NumPy arrays, also where the model has types that NumPy lacks."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Feeds = dict[str, NDArray[Any]]

# Fragments of the types that ONNX Runtime cannot return as NumPy arrays.
_FOREIGN_TYPES = ("bfloat16", "float8", "float4", "int4", "int2")
_BFLOAT16 = 16  # ONNX's number for the type.


def is_foreign(argument: Any) -> bool:
    """Takes one of a session's inputs or outputs."""
    return any(part in argument.type for part in _FOREIGN_TYPES)


def runner(session: Any, feeds: Feeds, names: Sequence[str] | None = None) -> Callable[[], list[Any]]:
    """A call that gives the named outputs, or all. A bfloat16 input is fed as float32, and a foreign output is None."""
    import onnxruntime as ort

    described = {each.name: each for each in session.get_outputs()}
    outputs = [described[name] for name in names or described]
    halved = {each.name for each in session.get_inputs() if each.type == "tensor(bfloat16)"}
    if not (halved or any(map(is_foreign, outputs))):
        return lambda: session.run(names, feeds)

    # The values borrow these arrays' memory.
    arrays = {name: _bfloat16_bits(x) if name in halved else np.array(x, order="C") for name, x in feeds.items()}
    values = {
        name: ort.OrtValue.ortvalue_from_numpy_with_onnx_type(array, _BFLOAT16)
        if name in halved
        else ort.OrtValue.ortvalue_from_numpy(array)
        for name, array in arrays.items()
    }

    def run() -> list[Any]:
        results = session.run_with_ort_values([each.name for each in outputs], values)
        return [None if is_foreign(each) else result.numpy() for each, result in zip(outputs, results, strict=True)]

    return run


def _bfloat16_bits(array: NDArray[Any]) -> NDArray[np.uint16]:
    """Rounds to the nearest, and ties to even."""
    bits = np.where(np.isnan(array), np.float32("nan"), array).view(np.uint32)
    return np.array((bits + 0x7FFF + (bits >> 16 & 1)) >> 16, np.uint16, order="C")
