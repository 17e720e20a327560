"""The devices that the runtime is offered, and the ways to pick one."""

import json

import numpy as np
import onnxruntime as ort
import pytest
from provider_models import negation

import onnxruntime_ep_vulkan as vulkan
from harness import PROVIDER, PROVIDER_ERRORS, Session, both_providers, ep_devices, normal
from processes import hides_the_driver, last_line


def usable():
    return [device for device in vulkan.devices() if device.id is not None]


@both_providers
def test_offers_every_usable_device_in_order(provider):
    offered = [(d.device.device_id, d.ep_metadata["Description"], d.ep_metadata["uuid"]) for d in ep_devices(provider)]
    assert offered
    assert offered == [(device.id, device.name, device.uuid) for device in usable()][:8]


def test_device_id_picks_each_device():
    for device in usable()[:8]:
        session, x = Session(negation(), {"device_id": device.id}), normal(3)
        np.testing.assert_array_equal(session.run(None, {"x": x})[0], -x)
        assert session.report()["device"] == {"id": device.id, "name": device.name}


@pytest.mark.parametrize("way", ["name", "devices", "policy"])
def test_plain_ways_pick_the_first_device(way, tmp_path):
    settings = ort.SessionOptions()
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    settings.add_session_config_entry(f"ep.{PROVIDER.lower()}.report_path", str(tmp_path / "report.json"))
    settings.add_session_config_entry(f"ep.{PROVIDER.lower()}.cache_dir", "")
    if way == "devices":
        settings.add_provider_for_devices(ep_devices()[:1], {})
    if way == "policy":
        settings.set_provider_selection_policy(ort.OrtExecutionProviderDevicePolicy.PREFER_GPU)
    providers = [PROVIDER] if way == "name" else None
    session = ort.InferenceSession(negation().SerializeToString(), settings, providers=providers)
    assert session.get_providers()[0] == PROVIDER
    assert json.loads((tmp_path / "report.json").read_text())["device"]["id"] == 0


def test_prefer_cpu_policy_leaves_us_out():
    settings = ort.SessionOptions()
    settings.set_provider_selection_policy(ort.OrtExecutionProviderDevicePolicy.PREFER_CPU)
    assert ort.InferenceSession(negation().SerializeToString(), settings).get_providers() == ["CPUExecutionProvider"]


def test_device_id_that_contradicts_the_appended_device_raises():
    settings = ort.SessionOptions()
    settings.add_provider_for_devices(ep_devices()[:1], {"device_id": "5"})
    with pytest.raises(PROVIDER_ERRORS, match="device_id is 5, but ONNX Runtime was given device 0"):
        ort.InferenceSession(negation().SerializeToString(), settings)


def test_filter_that_contradicts_the_pick_says_what_to_pass():
    other_kind = "gpu" if usable()[0].type == "accelerator" else "npu"
    with pytest.raises(PROVIDER_ERRORS, match=r"Pass device_(id=\d|filter=any)"):
        Session(negation(), {"device_filter": other_kind})


@hides_the_driver
def test_library_loads_without_a_driver(tmp_path):
    script = """
import onnxruntime as ort, onnxruntime_ep_vulkan as vulkan
ort.register_execution_provider_library("vulkan", str(vulkan.get_library_path()))
print([device.ep_name for device in ort.get_ep_devices() if "Vulkan" in device.ep_name])
"""
    assert last_line(script, VK_DRIVER_FILES=str(tmp_path / "none.json")) == "[]"
