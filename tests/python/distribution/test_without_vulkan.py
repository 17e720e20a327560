"""A machine that lacks the loader, a driver or a suitable GPU is told so, and runs on the CPU."""

import os
import subprocess
import sys

import numpy as np
import pytest

import onnxruntime_ep_vulkan as vulkan
from processes import hides_the_driver

FALL_BACK = """
import numpy as np, onnxruntime as ort, onnxruntime_ep_vulkan as vulkan
vulkan.register()
vulkan.register()
for entry in ("VulkanExecutionProvider", ("VulkanExecutionProvider", {"precision": "fp16", "device_id": 0})):
    session = ort.InferenceSession("model.onnx", providers=[entry, "CPUExecutionProvider"])
    assert session.get_providers() == ["CPUExecutionProvider"]
    np.save("y.npy", session.run(None, {"x": np.ones((2, 4), np.float32)})[0])
"""

MACHINES = {
    "no loader": ({"ORT_VULKAN_LOADER": "absent.so"}, "The Vulkan loader could not be opened"),
    "no driver": ({"VK_DRIVER_FILES": "absent.json"}, "no driver was found. Install your GPU's Vulkan driver"),
    "no GPU": ({"ORT_VULKAN_ALLOW_SOFTWARE": "0"}, "to use it. If there is a GPU, install or update its Vulkan driver"),
}


@pytest.fixture(params=["no loader", pytest.param("no driver", marks=hides_the_driver), "no GPU"])
def python(request):
    """Runs Python on such a machine, and checks that it says what is missing."""
    variables, advice = MACHINES[request.param]
    if request.param == "no GPU" and vulkan.devices()[0].type != "software":
        pytest.skip("there is a GPU")

    def run(*arguments):
        result = subprocess.run(
            [sys.executable, *arguments], env=os.environ | variables, capture_output=True, text=True
        )
        assert advice in result.stderr
        return result

    return run


def test_devices_command_fails(python):
    assert python("-m", "onnxruntime_ep_vulkan", "devices").returncode == 1


def test_register_warns_and_a_list_that_ends_with_the_cpu_falls_back(python, model):
    result = python("-c", FALL_BACK)
    assert result.returncode == 0, result.stderr
    assert "RuntimeWarning: VulkanExecutionProvider has no device" in result.stderr
    np.testing.assert_allclose(np.load("y.npy"), model(np.ones((2, 4))), rtol=1e-4, atol=1e-5)


def test_provider_raises(python):
    result = python("-c", "import onnxruntime_ep_vulkan as vulkan; vulkan.provider()")
    assert "RuntimeError: no usable Vulkan device" in result.stderr
