"""Registers the provider, and fails any test during which the Vulkan validation layers have something to say."""

import gc
import os
import sys
from pathlib import Path

import pytest

import onnxruntime_ep_vulkan as vulkan
from vulkan_misuse import VIOLATION, misuse_vulkan

MODEL_TESTS = [Path(__file__).parent / folder for folder in ("models", "applications/large")]
VALIDATION_LOG = pytest.StashKey()
VALIDATING = pytest.StashKey[bool]()


def pytest_addoption(parser):
    parser.addoption("--models", action="store_true", help="add the tests that need larger models or downloads")
    parser.addoption("--slow", action="store_true", help="add slow variants of tests that always run")
    parser.addoption("--large", action="store_true", help="add the tests that need gigabytes of memory")
    parser.addoption("--seeds", default="0:150", metavar="FIRST:END", help="the seeds of the random graphs")
    parser.addoption("--mask", metavar="NAMES", help="weaken every device by these trait masks, comma-separated")
    parser.addoption("--lanes", type=int, choices=(4, 8, 16), help="the subgroup size of lavapipe")
    parser.addoption("--require-validation", action="store_true", help="fail without the Vulkan validation layers")


def start_validation(config):
    """Says whether the layers are listening."""
    from tools.validation import ValidationLog  # Its named pipe exists only on Linux.

    log = config.stash[VALIDATION_LOG] = ValidationLog()
    os.environ.update(log.variables())
    misuse_vulkan()
    return VIOLATION in log.take()


def pytest_configure(config):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    if mask := config.getoption("--mask"):
        os.environ["ORT_VULKAN_MASK"] = mask
    if lanes := config.getoption("--lanes"):
        os.environ["LP_NATIVE_VECTOR_WIDTH"] = str(32 * lanes)
    config.stash[VALIDATING] = sys.platform == "linux" and start_validation(config)
    if not config.stash[VALIDATING]:
        if config.getoption("--require-validation"):
            raise pytest.UsageError("the Vulkan validation layers did not load, or there is no Vulkan driver")
        os.environ.pop("VK_INSTANCE_LAYERS", None)
    vulkan.register()


def pytest_report_header(config):
    names = ", ".join(device.name for device in vulkan.devices() if device.id is not None)
    return f"vulkan: {names or 'no device'}; validation layers {'on' if config.stash[VALIDATING] else 'NOT INSTALLED'}"


def pytest_ignore_collect(collection_path, config):
    return True if collection_path in MODEL_TESTS and not config.getoption("--models") else None


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("needs --slow")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    report = yield
    if item.config.stash[VALIDATING] and (messages := item.config.stash[VALIDATION_LOG].take()):
        if report.failed:
            report.sections.append(("Vulkan validation layers", messages))
        else:
            report.outcome = "failed"
            report.longrepr = f"The Vulkan validation layers reported:\n{messages}"
            vars(report).pop("wasxfail", None)
    return report


@pytest.fixture(scope="session", autouse=True)
def release_sessions():
    """Destroys forgotten sessions while a message about them can still fail the last test."""
    yield
    gc.collect()


@pytest.fixture
def validating(request):
    """Whether the validation layers are on."""
    return request.config.stash[VALIDATING]


@pytest.fixture
def runtime_log(capfd):
    """Returns what ONNX Runtime has logged since the last call. On Windows it writes ASCII as UTF-16."""
    return lambda: capfd.readouterr().err.replace("\0", "")
