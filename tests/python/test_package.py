"""The Python package: its surface, registration, and the choice of a device."""

import dataclasses
import sys
from pathlib import Path

import onnxruntime as ort
import pytest

import onnxruntime_ep_vulkan as vulkan
from onnxruntime_ep_vulkan import _devices
from processes import last_line


def uuid(digit):
    return "-".join(digit * count for count in (8, 4, 4, 4, 12))


@pytest.fixture
def four_devices(monkeypatch):
    """A machine with a discrete GPU, an integrated one, an accelerator, and a device that is too old."""
    kinds = [(0, "discrete", "a"), (1, "integrated", "b"), (2, "accelerator", "c"), (None, "discrete", "d")]
    real = vulkan.devices()[0]
    devices = tuple(
        dataclasses.replace(real, id=index, type=kind, uuid=uuid(digit), unusable_reason="too old" * (index is None))
        for index, kind, digit in kinds
    )
    devices = tuple(dataclasses.replace(each, luid=f"0x000000000000{each.uuid[0]}2f0") for each in devices)
    monkeypatch.setattr(_devices, "listing", lambda: _devices.Listing(devices, ""))


def test_public_surface():
    names = [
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
    assert sorted(name for name in vars(vulkan) if not name.startswith("_")) == vulkan.__all__ == names
    assert Path(vulkan.__file__).with_name("py.typed").exists()


def test_registering_again_offers_each_device_once():
    vulkan.register()
    ids = [device.id for device in vulkan.devices() if device.id is not None]
    assert ids == list(range(len(ids))) != []
    for name in vulkan.get_ep_names():
        assert [each.device.device_id for each in ort.get_ep_devices() if each.ep_name == name] == ids
    assert vulkan.get_ep_names()[0] == vulkan.get_ep_name() == "VulkanExecutionProvider"


def test_provider_registers():
    script = """
import onnxruntime as ort, onnxruntime_ep_vulkan as vulkan
from harness import Graph
graph = Graph({"x": 1.0})
model = graph.model(graph.op("Neg", "x")).SerializeToString()
print(ort.InferenceSession(model, providers=[vulkan.provider()]).get_providers()[0])
"""
    assert last_line(script) == "VulkanExecutionProvider"


def test_register_names_a_missing_runtime(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ImportError, match="not installed: pip install"):
        vulkan.register()


@pytest.mark.parametrize("version", ["1.9.0", "1.25.1"])
def test_register_names_an_old_runtime(monkeypatch, version):
    monkeypatch.setattr(ort, "__version__", version)
    with pytest.raises(ImportError, match=f"{version} is older than 1.26"):
        vulkan.register()


@pytest.mark.parametrize(
    ("options", "index"),
    [
        ({}, 0),
        ({"performance_preference": "high_performance"}, 0),
        ({"performance_preference": "minimum_power"}, 1),
        ({"performance_preference": "minimum_power", "device_filter": "any"}, 2),
        ({"device_filter": "npu"}, 2),
        ({"device_id": 2}, 2),
        ({"device_id": " 2 "}, 2),
        ({"Device_ID": 2}, 2),
        ({"device_id": 0, "performance_preference": "minimum_power"}, 0),
        ({"device_id": uuid("b")}, 1),
        ({"device_id": "GPU-" + uuid("B")}, 1),
        ({"device_id": "0x000000000000b2f0"}, 1),
        ({"device_id": " 0XB2F0"}, 1),
        ({"device_id": 0xC2F0}, 2),
    ],
)
def test_provider_resolves_the_device(four_devices, options, index):
    assert vulkan.provider(**options)[1]["device_id"] == str(index)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device_id": 3}, "neither the index nor the UUID or LUID of one of 0: "),
        ({"device_id": ""}, "neither the index nor the UUID"),
        ({"device_id": uuid("d")}, "cannot be used: too old"),
        ({"device_id": 0, "device_filter": "npu"}, "no device fits device_filter=npu and device_id=0"),
        ({"cache_dir": False}, "cache_dir is a path"),
        ({"device_filter": "tpu"}, "valid ones are gpu, npu, any"),
        ({"performance_preference": "fast"}, "valid ones are default, high_performance, minimum_power"),
    ],
)
def test_provider_rejects(four_devices, options, message):
    with pytest.raises(ValueError, match=message):
        vulkan.provider(**options)


def test_provider_spells_values_as_the_plugin_reads_them():
    entry = vulkan.provider(disable_metacommands=True, memory_limit=4096, cache_dir=Path("a"), precision=None)
    options = {"disable_metacommands": "true", "memory_limit": "4096", "cache_dir": "a", "device_id": "0"}
    assert entry == ("VulkanExecutionProvider", options)
