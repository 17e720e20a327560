"""The machine's Vulkan devices, listed without ONNX Runtime."""

import ctypes
import dataclasses
import functools
import json
import os
from typing import Literal

from ._library import native_library


@dataclasses.dataclass(frozen=True, kw_only=True)
class Device:
    """A Vulkan device, as the provider sees it."""

    id: int | None
    """The value for the `device_id` option. None if the device is unusable or hidden; see `unusable_reason`."""
    name: str
    pci_vendor_id: int
    pci_device_id: int
    type: Literal["discrete", "integrated", "virtual", "software", "accelerator"]
    driver: str
    api_version: str
    uuid: str
    """In lower case, as nvidia-smi shows it after "GPU-". `provider()` takes it as a `device_id`."""
    luid: str = ""
    """Windows' name for it until the next boot, as 0x and 16 digits, or empty. `provider()` takes that too."""
    pci_address: str
    """Like 0000:01:00.0, or empty if the driver does not say."""
    memory_bytes: int
    matrices: bool
    """Whether products can run on cooperative matrices."""
    float16: bool
    float64: bool
    int64: bool = True
    """Whether it has 64-bit integers of its own. Tensors of them are exact either way."""
    dot_products: bool = False
    """Whether products of bytes can run on dot products."""
    profile: str = ""
    """The architecture that its kernels are chosen for. The names may change between releases."""
    unusable_reason: str


@dataclasses.dataclass(frozen=True)
class Listing:
    devices: tuple[Device, ...]
    problem: str
    """Why no device is usable and what to do about it, or empty."""


_started_in: list[int] = []  # The process that first listed the devices.


def has_started() -> bool:
    return bool(_started_in)


def forked_after_start() -> bool:
    """Vulkan does not work in such a process."""
    return has_started() and _started_in != [os.getpid()]


@functools.cache
def listing() -> Listing:
    _started_in[:] = [os.getpid()]
    query = ctypes.CDLL(str(native_library("ort_vulkan_devices"))).ort_vulkan_devices_json
    query.restype = ctypes.c_char_p
    found = json.loads(query())
    return Listing(tuple(Device(**entry) for entry in found["devices"]), found["problem"])


def devices() -> list[Device]:
    """Every Vulkan device in a stable order, the best GPU first. Empty on a machine without Vulkan."""
    return list(listing().devices)
