"""Runs scripts on a driver that a library from tests/cpp/stand_ins has changed."""

from pathlib import Path

import pytest

import onnxruntime_ep_vulkan as vulkan
from harness import device
from processes import run_script


def run_on(stand_in, script, *arguments, **variables):
    library = Path(vulkan.get_library_path()).parents[2] / "tests" / f"lib{stand_in}.so"
    if not library.exists() or device().type != "software":
        pytest.skip("this needs a development build, and lavapipe")
    return run_script(script, *arguments, ORT_VULKAN_LOADER=str(library), ORT_VULKAN_MASK="", **variables)
