"""List the Vulkan devices, best first."""

import argparse
import dataclasses
import json
import sys

from .. import _devices
from .._registration import import_runtime


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The exit status is 1 if no device is usable."


def run(arguments: argparse.Namespace) -> int:
    listing = _devices.listing()
    if arguments.json:
        print(json.dumps(dataclasses.asdict(listing), indent=2))
    else:
        for device in listing.devices:
            print(_describe(device))
    try:
        import_runtime()
    except ImportError as error:
        print(f"ort-vulkan: {error}", file=sys.stderr)
    if any(device.id is not None for device in listing.devices):
        return 0
    print(f"ort-vulkan: no usable device: {listing.problem}", file=sys.stderr)
    return 1


def _describe(device: _devices.Device) -> str:
    features = {
        "cooperative matrices": device.matrices,
        "int8 dot products": device.dot_products,
        "float16": device.float16,
        "float64": device.float64,
    }
    details = {
        "unusable": device.unusable_reason,
        "driver": f"{device.driver}, Vulkan {device.api_version}",
        "profile": device.profile,
        "features": ", ".join(name for name, present in features.items() if present),
        "pci": f"{device.pci_vendor_id:04x}:{device.pci_device_id:04x} {device.pci_address}".strip(),
        "uuid": device.uuid,
        "luid": device.luid,
    }
    index = "-" if device.id is None else device.id
    title = f"{index}: {device.name} ({device.type}, {device.memory_bytes / 2**30:.1f} GiB)"
    return "\n".join([title, *(f"   {label:9}{text}" for label, text in details.items() if text)])
