"""Loads the plugin into ONNX Runtime."""

import re
import threading
import warnings
from typing import Any

from . import _devices
from ._guards import guard
from ._library import get_ep_name, get_library_path

# Older runtimes load the plugin, but ignore its name in a `providers` list and run on the CPU.
_OLDEST_RUNTIME = (1, 26)
_lock = threading.Lock()


def import_runtime() -> Any:
    """Raises ImportError if ONNX Runtime is missing or too old."""
    needed = "{}.{}".format(*_OLDEST_RUNTIME)
    remedy = f'pip install --upgrade "onnxruntime>={needed}" (any flavour will do, such as onnxruntime-gpu)'
    try:
        import onnxruntime as ort
    except ModuleNotFoundError as error:
        if error.name != "onnxruntime":
            raise
        raise ImportError(f"ONNX Runtime is not installed: {remedy}") from error
    if tuple(map(int, re.findall(r"\d+", ort.__version__)[:2])) < _OLDEST_RUNTIME:
        raise ImportError(f"ONNX Runtime {ort.__version__} is older than {needed}: {remedy}")
    return ort


def register() -> None:
    """Makes the provider available to ONNX Runtime. Safe to call more than once.

    Raises ImportError if ONNX Runtime is missing or too old, and warns if the machine has no usable device.
    """
    ort = import_runtime()

    def offered() -> bool:
        return any(device.ep_name == get_ep_name() for device in ort.get_ep_devices())

    with _lock:
        if offered():
            return
        try:
            ort.register_execution_provider_library(get_ep_name(), get_library_path())
        except Exception as error:
            # A library without devices shows in no list, and the runtime's exceptions have no narrower base.
            if "already registered" not in str(error):
                raise
        guard(ort.capi.onnxruntime_pybind11_state)
    if not offered():
        warnings.warn(f"{get_ep_name()} has no device: {_devices.listing().problem}", RuntimeWarning, stacklevel=2)
