"""Numbers, words and paths in options, as people type them."""

import os

import pytest

import onnxruntime_ep_vulkan as vulkan
from harness import PROVIDER_ERRORS, Graph, Session, normal


@pytest.fixture(scope="module")
def model():
    graph = Graph({"x": normal(1000)})
    return graph.model(graph.op("Add", "x", normal(1000)))


@pytest.mark.parametrize("limit", [3000, " 3000\n", 3e3, "3e3", "3.0E+03"])
def test_whole_number(model, limit):
    with pytest.raises(PROVIDER_ERRORS, match="memory_limit=3000:"):
        Session(model, {"memory_limit": limit})


@pytest.mark.parametrize("limit", ["", "3,000", "3.000.000", "3 000", "3000.5", "nan", "inf", "1e19", "-3e3", "0x10"])
def test_other_numbers_are_refused(model, limit):
    with pytest.raises(PROVIDER_ERRORS, match=r"memory_limit.*whole numbers"):
        Session(model, {"memory_limit": limit})


def test_words_that_choose_the_device():
    assert vulkan.provider(device_filter="Any ", performance_preference=" DEFAULT")[1]["device_id"] == "0"


@pytest.mark.parametrize("name", ["my files (copy 2)", "caché", "cache\u0301", "缓存 ✅", "~old"])
def test_paths_under_the_home_folder(model, name, tmp_path, monkeypatch):
    monkeypatch.setenv("USERPROFILE" if os.name == "nt" else "HOME", str(tmp_path))
    (tmp_path / name).mkdir()
    Session(model, {"report_path": f" ~/{name}/{name}.json\n"})
    assert [path.name for path in (tmp_path / name).iterdir()] == [f"{name}.json"]
