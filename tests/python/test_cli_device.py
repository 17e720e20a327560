"""ort-vulkan tune and ort-vulkan selftest."""

import json
import sys
from pathlib import Path

import onnx
import pytest

from harness import Const, device, node_graph, normal
from onnxruntime_ep_vulkan import _progress, _tuning
from onnxruntime_ep_vulkan._cli import main, selftest

SLOW = "gemm.portable/128x64x16/split"


@pytest.fixture
def product(tmp_path, monkeypatch):
    """Runs a saved product in the folder's cache, and gives its kernel."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_tuning, "_SECONDS_EACH", 0)
    graph, [y] = node_graph("MatMul", normal((20, 64)), Const(normal((64, 24))))
    onnx.save(graph.model(y), "model.onnx")
    return lambda **options: graph.assert_matches_cpu(y, options={"cache_dir": "cache", **options}).kernels()[0]


@pytest.fixture
def clock(monkeypatch):
    """Makes SLOW the quickest candidate, and lists those that were tried."""
    tried, real = [], _tuning.try_candidate

    def timed(model, options, feeds, candidate="", seconds=0):
        tried.append(candidate)
        trial = real(model, options, feeds, candidate)
        for launch in trial.launches:
            launch.time_us = 1 if launch.candidate == SLOW else 50
        return trial

    monkeypatch.setattr(_tuning, "try_candidate", timed)
    return tried


def tune(*arguments):
    return main(["tune", *arguments, "-o", "cache_dir=cache"])


def test_sessions_use_what_was_quickest_until_it_is_forgotten(product, clock, capsys):
    usual = product()
    assert usual != SLOW
    assert tune("model.onnx") == 0
    assert "1 of 1 kinds get another kernel" in capsys.readouterr().out
    assert not any(name.startswith("reduce") for name in clock)
    assert product() == SLOW
    assert product(cache_dir="") == usual
    assert tune("--forget") == 0
    assert product() == usual


@pytest.mark.usefixtures("clock")
def test_a_damaged_result_is_ignored(product):
    usual = product()
    tune("model.onnx")
    [note] = [path for path in Path("cache").iterdir() if SLOW.encode() in path.read_bytes()]
    note.write_bytes(note.read_bytes()[:-3])
    assert product() == usual


def test_ctrl_c_keeps_what_was_measured(product, clock, monkeypatch, capsys):
    timed = _tuning.Survey.time

    def interrupted(survey, name):
        if SLOW in clock:
            raise KeyboardInterrupt
        timed(survey, name)

    monkeypatch.setattr(_tuning.Survey, "time", interrupted)
    assert tune("model.onnx", "--json") == 130
    result = json.loads(capsys.readouterr().out)
    assert 0 < result["timed"] < result["candidates"]
    assert product() == SLOW


@pytest.mark.usefixtures("product")
def test_the_fitted_tuning_steers_other_sizes(monkeypatch, capsys):
    def timed(model, options, feeds, candidate="", seconds=0):
        """As on a device where a second dispatch takes very long."""
        trial = real(model, options, feeds, candidate)
        for launch in trial.launches:
            launch.time_us = launch.cost["steps"] + 3000 * launch.candidate.endswith("split") if launch.cost else 1
        return trial

    def is_split():
        graph, [y] = node_graph("MatMul", normal((20, 3000), scale=0.1), Const(normal((3000, 24), scale=0.1)))
        return graph.assert_matches_cpu(y, options={"cache_dir": "cache"}).kernels()[0].endswith("split")

    real = _tuning.try_candidate
    monkeypatch.setattr(_tuning, "try_candidate", timed)
    monkeypatch.setattr(_tuning, "_PRODUCTS", [(24, 2048, 24), (40, 4096, 16)])
    assert is_split()
    assert tune("--json", "--seconds=3000", "-o", "debug=no_float16") == 0
    result = json.loads(capsys.readouterr().out)
    assert result["timed"] == result["candidates"] > 0
    assert result["slowdown_after"] < 1.05 < result["slowdown_before"]
    assert not is_split()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "cache_dir="], "cache_dir must name a folder"),
        (["-o", "precison=fp16"], "unknown option 'precison'"),
        (["--seconds", "nan"], "positive number"),
        (["--shape", "x=1"], "need a model"),
    ],
)
def test_tune_refuses(arguments, message, capsys):
    assert main(["tune", *arguments]) == 1
    assert message in capsys.readouterr().err


def test_selftest_reports_the_device_but_not_the_machine(capsys):
    assert main(["selftest", "--only", " ROWS", "-o", "cache_dir=", "--json"]) == 0
    text = capsys.readouterr().out
    report = json.loads(text)
    assert report["device"]["name"] == device().name
    assert {"rows/8", "rows/32"} <= {each["kernel"] for each in report["kernels"]}
    assert str(Path.home()) not in text
    assert not device().uuid or device().uuid not in text


def test_selftest_of_no_kernel_is_an_error(capsys):
    assert main(["selftest", "--only", "nothing"]) == 1
    assert "no kernel's name starts with 'nothing'" in capsys.readouterr().err


@pytest.mark.parametrize(
    "path", ["/home/ana maria/.cache/x.json", r"C:\Users\Ana Maria\x.json", r"\\server\ana\x.json"]
)
def test_selftest_drops_the_folders_from_an_error(path):
    assert selftest._failure(OSError(f"gemm.staged/64x64x64/split cannot write '{path}'")) == (
        "gemm.staged/64x64x64/split cannot write 'x.json'"
    )


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_shows_only_on_a_terminal(is_terminal, monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    progress = _progress.Progress("compiling")
    has_ended = iter([False, True])
    monkeypatch.setattr(progress._ended, "wait", lambda _: next(has_ended))
    with progress:
        pass
    assert capsys.readouterr().err == is_terminal * f"compiling (0 s)\r{' ' * 15}\r"
