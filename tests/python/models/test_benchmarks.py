"""The benchmarks' own code, on tiny models."""

import argparse
import functools
import os
import time

import numpy as np
import onnx
import pytest

from benchmarks import arithmetic, bandwidth, catalogue, command, held_out_networks, latency, webgpu
from benchmarks.applications import exported, published, stripped
from benchmarks.applications.exporting import in_float32
from benchmarks.checks import checked_error, cpu_session
from benchmarks.peer_process import PeerProcess


def test_the_command_lists_every_row():
    assert list(bandwidth.ROWS) == command.BANDWIDTH_ROWS
    assert list(held_out_networks.BUILDERS) == command.HELD_OUT_NETWORKS
    assert [*exported.CASES, *published.MODELS] == command.APPLICATIONS


def test_bandwidth_rows_are_right():
    rows = command.BANDWIDTH_ROWS
    arguments = argparse.Namespace(megabytes=1, types=["float16"], bandwidth_rows=rows, peers=[], option=[])
    results = list(bandwidth.run(arguments))
    assert [each["failures"] for each in results] == [[]] * len(rows)
    assert "100%" in bandwidth.describe(results, arguments)


def test_arithmetic_rows_are_right():
    arguments = argparse.Namespace(size=48, option=[])
    results = list(arithmetic.run(arguments))
    assert [each["failures"] for each in results] == [[]] * len(arithmetic.ROWS)
    assert "attention." in arithmetic.describe(results, arguments)


def test_a_mean_needs_every_row():
    results = [
        {"row": "a-1", "type": "float16", "vulkan_ms": 1, "cuda_ms": 2, "compile_ms": 5, "failures": []},
        {"row": "b-1", "type": "float16", "vulkan_ms": 1, "cuda_ms": 8, "failures": []},
        {"row": "a-1", "type": "mixed", "vulkan_ms": 1.75, "upload_ms": 0.5, "failures": []},
    ]
    text = latency.describe(results, argparse.Namespace(rows=["a-1", "b-1"], types=["float16", "mixed"], profile=None))
    lines = [[cell.strip() for cell in line.split("|") if cell.strip()] for line in text.splitlines()]
    assert [line for line in lines if "geometric mean" in line] == [["geometric mean", "4.00x"]]
    assert ["a-1", "1.750", "1.75", "0.500", "1.25"] in lines


@pytest.mark.parametrize(
    ("prepare", "limit", "reason"),
    [
        (functools.partial(os._exit, 3), 60, "crashed with status 3"),
        (functools.partial(time.sleep, 600), 1, "no result in 1 s"),
        (functools.partial(int, "x"), 60, "ValueError"),
    ],
)
def test_a_peer_that_does_not_run_says_why(prepare, limit, reason):
    outcome = PeerProcess(prepare, limit).finish(0)
    assert outcome.ms is None
    assert reason in outcome.remark


def save_product(path, kind, weight):
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 17]> g ({kind}[1, 80] x) => ({kind}[1, 80] y, {kind}[1, 80] whole)'
        "{ y = MatMul (x, w) whole = Ceil (y) }"
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    onnx.save(model, path)


@pytest.mark.parametrize("rounded", [False, True])
def test_stripping_keeps_the_scale_and_the_pinned_values(tmp_path, rounded):
    random = np.random.default_rng(1)
    weight, feeds = random.normal(1, 3, (80, 80)).astype("f"), {"x": random.normal(size=(1, 80)).astype("f")}
    real, small, refilled = (tmp_path / name for name in ("real.onnx", "small.onnx.xz", "refilled.onnx"))
    save_product(real, "float", weight)
    stripped.strip(real, small, feeds, "Ceil", rounded=rounded)
    stripped.refill(small, refilled)
    assert small.stat().st_size < weight.nbytes / (3 if rounded else 20)
    filled = onnx.numpy_helper.to_array(onnx.load(refilled).graph.initializer[0])
    assert [filled.mean(), filled.std()] == pytest.approx([1, 3], abs=0.15)
    assert np.allclose(filled, weight, atol=0.06) == rounded
    np.testing.assert_array_equal(*(cpu_session(model).run(["whole"], feeds) for model in (real, refilled)))


def test_widening(tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "FOLDER", tmp_path)
    weight = np.random.default_rng(1).normal(size=(80, 80)).astype("e")
    save_product(tmp_path / "half.onnx", "float16", weight)
    (y,) = cpu_session(in_float32(tmp_path / "half.onnx")).run(["y"], {"x": np.ones((1, 80), "f")})
    checked_error(y, weight.astype("f").sum(0, keepdims=True), 1e-6)


def test_capture_fixes_axes_that_share_a_name(tmp_path):
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 17]> g (float[n, 3, n, ?] x) => (float[?, 3, ?, ?] y) { y = Relu (x) }'
    )
    onnx.save(model, tmp_path / "free.onnx")
    fixed = webgpu.with_fixed_sizes(tmp_path / "free.onnx", {"x": np.ones((2, 3, 5, 7), "f")})
    assert cpu_session(fixed).get_inputs()[0].shape == [2, 3, 5, 7]
