"""Files in folders whose paths are hard for Windows: the model's, the cache, the report and the library itself."""

import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx
import pytest
from platform_models import AWKWARD, PRELUDE, any_length, assert_cache_serves, check, run_with_cache, small_model

import onnxruntime_ep_vulkan as vulkan
from harness import Session
from processes import UNDER_WINE, last_line


@pytest.fixture(params=AWKWARD)
def folder(request, tmp_path):
    path = tmp_path / AWKWARD[request.param]
    any_length(path).mkdir(parents=True)
    return path


def test_model(folder):
    (any_length(folder) / "model.onnx").write_bytes(small_model().SerializeToString())
    check(Session(str(any_length(folder) / "model.onnx")))


def test_model_with_external_weights(folder, tmp_path):
    if UNDER_WINE and len(str(folder)) > 260:
        pytest.skip("under Wine, ONNX Runtime's own check of external weights fails for a long path")
    plain = tmp_path / "plain"
    (plain / "weights").mkdir(parents=True)
    onnx.save(small_model(), plain / "model.onnx", save_as_external_data=True, location="weights/all.bin")
    shutil.copytree(plain, any_length(folder), dirs_exist_ok=True)
    shutil.rmtree(plain)
    # ONNX Runtime's own check of the weights' path needs the long form.
    check(Session(str((any_length(folder) if len(str(folder)) > 200 else folder) / "model.onnx")))


def test_report(folder):
    Session(small_model(), {"report_path": folder / "report.json"})
    (report,) = any_length(folder).iterdir()
    assert (report.name, json.loads(report.read_text())["declined"]) == ("report.json", [])


def test_cache_serves_the_next_process(folder):
    run_with_cache(folder / "cache")
    assert_cache_serves(folder / "cache")


def test_processes_fill_one_cache_at_once(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run_with_cache, [tmp_path] * 4))
    assert_cache_serves(tmp_path)


def test_installed_package(folder):
    package = Path(vulkan.__file__).parent
    shutil.copytree(package, any_length(folder) / package.name, ignore=shutil.ignore_patterns("__pycache__"))
    script = PRELUDE + "check(Session(small_model())); print(ascii(vulkan.__file__))"
    loaded = last_line(script, PYTHONPATH=os.pathsep.join([str(folder), *sys.path]))
    assert loaded == ascii(str(folder / package.name / "__init__.py"))
