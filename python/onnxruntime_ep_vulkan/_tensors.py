"""Tensors that lie in a device's memory."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ._library import VENDOR_ID
from ._provider import provider
from ._registration import import_runtime


def to_device(array: ArrayLike, device_id: int | str = 0) -> Any:
    """An `OrtValue` that holds a copy of the array. `device_id` is as for `provider()`."""
    given = np.asarray(array)
    dense = np.asarray(given, _element_type(given.dtype), order="C")
    return import_runtime().OrtValue.ortvalue_from_numpy(dense, *_device(device_id))


def empty(shape: int | Sequence[int], dtype: DTypeLike, device_id: int | str = 0) -> Any:
    """An `OrtValue` whose elements are not set."""
    sizes = np.broadcast_to(0, shape).shape
    return import_runtime().OrtValue.ortvalue_from_shape_and_type(sizes, _element_type(dtype), *_device(device_id))


def bind_output(binding: Any, name: str, device_id: int | str = 0) -> None:
    """Has the next run of an `IOBinding` leave this output on the device, in a new tensor of whatever shape it has.

    Call it before each run, since the runtime would otherwise write into the last one's tensor.
    """
    # The runtime's own method has no place for a vendor.
    binding._iobinding.bind_output(name, _runtime_device(device_id))


@functools.cache
def _runtime_device(device_id: int | str) -> Any:
    return import_runtime().OrtDevice.make(*_device(device_id))._get_c_device()


def _element_type(dtype: DTypeLike) -> type[Any]:
    """Without a byte order, which the runtime would ignore."""
    if (given := np.dtype(dtype)).kind not in "biuf":
        raise TypeError(f"a device tensor holds real numbers or booleans, and not {given.name}")
    return given.type


@functools.cache
def _device(device_id: int | str) -> tuple[str, int, int]:
    return "gpu", int(provider(device_id=device_id)[1]["device_id"]), VENDOR_ID
