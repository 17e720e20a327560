"""A Vulkan execution provider for ONNX Runtime.

import onnxruntime as ort
import onnxruntime_ep_vulkan as vulkan

vulkan.register()
session = ort.InferenceSession("model.onnx", providers=["VulkanExecutionProvider"])
"""

from ._devices import Device, devices
from ._genai_config import genai_config
from ._install import install, uninstall
from ._library import get_ep_name, get_ep_names, get_library_path
from ._provider import provider
from ._registration import register
from ._tensors import bind_output, empty, to_device

__all__ = [
    "Device",
    "bind_output",
    "devices",
    "empty",
    "genai_config",
    "get_ep_name",
    "get_ep_names",
    "get_library_path",
    "install",
    "provider",
    "register",
    "to_device",
    "uninstall",
]
