"""The native libraries that lie in this package, and the providers they offer."""

import sys
from pathlib import Path

_FILE_NAME = {"win32": "{}.dll", "darwin": "lib{}.dylib"}.get(sys.platform, "lib{}.so")


def native_library(name: str) -> Path:
    # Not resolved: in a development build this file is a link, and the libraries lie beside the link.
    path = Path(__file__).with_name(_FILE_NAME.format(name))
    if not path.is_file():
        raise FileNotFoundError(f"{path} is missing: install the package with pip, or use ./dev python in a checkout")
    return path


def get_library_path() -> str:
    """The plugin library, for `onnxruntime.register_execution_provider_library`."""
    return str(native_library("onnxruntime_ep_vulkan"))


def get_ep_name() -> str:
    """The provider's name in a `providers` list."""
    return "VulkanExecutionProvider"


def get_ep_names() -> list[str]:
    """The name of every provider in the plugin library, the usual one first."""
    return [get_ep_name(), "VulkanHostExecutionProvider"]
