"""The native libraries that lie in this package, and the providers they offer."""

import ctypes
import sys
from pathlib import Path

_FILE_NAME = {"win32": "{}.dll", "darwin": "lib{}.dylib"}.get(sys.platform, "lib{}.so")
# That of the provider's memory, whichever the card's is.
VENDOR_ID = 0x564B
_LONGEST_FOLDER = 230  # Windows' 260 characters, less a file's name.


def native_library(name: str) -> Path:
    # Not resolved: in a development build this file is a link, and the libraries lie beside the link.
    path = _loadable_folder(Path(__file__).parent) / _FILE_NAME.format(name)
    if not path.is_file():
        raise FileNotFoundError(f"{path} is missing: install the package with pip, or use ./dev python in a checkout")
    return path


def _loadable_folder(folder: Path) -> Path:
    """On Windows, ONNX Runtime loads no library whose path is long or outside the code page, unlike a short name."""
    if sys.platform == "win32" and not (str(folder).isascii() and len(str(folder)) < _LONGEST_FOLDER):
        short, prefix = ctypes.create_unicode_buffer(1 << 15), "\\\\?\\" * (len(folder.drive) == 2)
        if ctypes.WinDLL("kernel32").GetShortPathNameW(f"{prefix}{folder}", short, len(short)):
            folder = Path(short.value.removeprefix(prefix))
        try:
            str(folder).encode("mbcs")
        except UnicodeEncodeError as error:
            raise OSError(
                f"ONNX Runtime cannot load a library from {folder}, which lies outside the system's code page and "
                "has no short name: install this package in another folder"
            ) from error
    return folder


def get_library_path() -> str:
    """The plugin library, for `onnxruntime.register_execution_provider_library`."""
    return str(native_library("onnxruntime_ep_vulkan"))


def get_ep_name() -> str:
    """The provider's name in a `providers` list."""
    return "VulkanExecutionProvider"


def get_ep_names() -> list[str]:
    """The name of every provider in the plugin library, the usual one first."""
    return [get_ep_name(), "VulkanHostExecutionProvider"]


def version() -> str:
    import importlib.metadata  # Slow to import, and seldom needed.

    try:
        return importlib.metadata.version("onnxruntime-ep-vulkan")
    except importlib.metadata.PackageNotFoundError:
        return "(a development build)"
