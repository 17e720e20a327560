"""Builds an entry for a `providers` list.

ONNX Runtime picks the device before the plugin sees any option, and only `device_id` steers it. So every other way to
name a device is resolved here.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from . import _devices
from ._devices import Device
from ._library import get_ep_name
from ._registration import register

OptionValue = str | int | float | bool | os.PathLike[str]

_PATHS = ("cache_dir", "report_path")
_GPUS = ("discrete", "integrated", "virtual", "software")
_FILTERS: dict[str, tuple[str, ...]] = {"gpu": _GPUS, "npu": ("accelerator",), "any": (*_GPUS, "accelerator")}
# The types that each preference moves to the front, in order; src/provider/device_choice.cc ranks them alike.
_PREFERENCES: dict[str, tuple[str, ...]] = {
    "default": (),
    "high_performance": ("discrete", "integrated", "virtual", "accelerator"),
    "minimum_power": ("accelerator", "integrated", "discrete", "virtual"),
}


def provider(**options: OptionValue | None) -> tuple[str, dict[str, str]]:
    """The `(name, options)` pair for a `providers` list, with the device resolved to an index. It calls `register()`.

    `device_id` is an index, a UUID or a LUID from `devices()`. Without it, `device_filter` (gpu, npu, any) and
    `performance_preference` (default, high_performance, minimum_power) choose. Options set to None are left out, and
    the others are checked when the session is created.

    Raises ValueError if no device fits the options, and RuntimeError if the machine has no usable device at all.
    To fall back to the CPU on such a machine, write the pair by hand.
    """
    resolved = resolve_options(options)
    register()
    return get_ep_name(), resolved


def resolve_options(options: Mapping[str, OptionValue | None]) -> dict[str, str]:
    """The options of `provider()` as the plugin reads them."""
    typed = {key.strip().lower(): value for key, value in options.items() if value is not None}
    given = {key: _to_text(key, value) for key, value in typed.items()}
    types = _look_up("device_filter", given.get("device_filter", "any" if "device_id" in given else "gpu"), _FILTERS)
    favoured = _look_up("performance_preference", given.pop("performance_preference", "default"), _PREFERENCES)

    listing = _devices.listing()
    usable = [device for device in listing.devices if device.id is not None]
    if not usable:
        raise RuntimeError(f"no usable Vulkan device: {listing.problem}")
    choices = "; ".join(f"{device.id}: {device.name} ({device.type})" for device in usable)

    candidates = usable
    if "device_id" in given:
        candidates = [device for device in listing.devices if _is_named(device, given["device_id"])]
        if not candidates:
            named = given["device_id"]
            raise ValueError(f"device_id={named} is neither the index nor the UUID or LUID of one of {choices}")
        if candidates[0].id is None:
            raise ValueError(f"{candidates[0].name} cannot be used: {candidates[0].unusable_reason}")
    candidates = [device for device in candidates if device.type in types]
    if not candidates:
        asked = f"device_filter={given.get('device_filter', 'gpu')}"
        if "device_id" in given:
            asked += f" and device_id={given['device_id']}"
        raise ValueError(f"no device fits {asked}; the devices are {choices}")

    chosen = min(candidates, key=lambda device: (*favoured, device.type).index(device.type))
    return {**given, "device_id": str(chosen.id)}


def part_options(options: Mapping[str, str], part: str) -> dict[str, str]:
    """For a further session of one model, whose report goes beside the first's: report.json, report.encoder.json."""
    if not (report := options.get("report_path", "").strip()):
        return dict(options)
    path, word = Path(report), re.sub(r"[^\w.-]", "_", part)
    return {**options, "report_path": str(path.parent / f"{path.stem}.{word}{path.suffix}")}


def with_debug(options: Mapping[str, str], words: str) -> dict[str, str]:
    return {**options, "debug": f"{options.get('debug', '')},{words}"}


def _to_text(key: str, value: OptionValue) -> str:
    if isinstance(value, bool):
        if key in _PATHS:
            raise ValueError(f'{key} is a path, not {value}; "" turns it off')
        return str(value).lower()
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def _look_up(option: str, value: str, table: dict[str, tuple[str, ...]]) -> tuple[str, ...]:
    if (word := value.strip().lower()) not in table:
        raise ValueError(f"unknown value {value!r} for {option}; the valid ones are {', '.join(table)}")
    return table[word]


def _is_named(device: Device, name: str) -> bool:
    name = name.strip()
    if device.id is not None and name == str(device.id):
        return True
    if device.luid and re.fullmatch(r"0x[0-9a-f]+|[1-9][0-9]{1,19}", name.lower()):
        return int(name, 0) == int(device.luid, 16)
    # nvidia-smi puts "GPU-" in front.
    return bool(device.uuid) and name.lower().removeprefix("gpu-").replace("-", "") == device.uuid.replace("-", "")
