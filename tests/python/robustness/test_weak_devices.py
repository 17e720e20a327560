"""The main kernel families on weaker devices. `--mask` and `--lanes` run any other test in the same way."""

import numpy as np
import pytest
from robustness_models import run_fresh

from harness import Graph, device, integers, normal

LANES = "LP_NATIVE_VECTOR_WIDTH"


def check_ordering():
    graph = Graph({"x": normal((2, 1500))})
    scattered = graph.op("ScatterElements", "x", integers((2, 50), 0, 20), normal((2, 50)), axis=1, reduction="max")
    session = graph.assert_matches_cpu(scattered, *graph.multi("TopK", 2, "x", [5]))
    assert set(session.families()) >= {"sort", "scatter"}


def check_arithmetic():
    graph = Graph({"x": normal((2, 37, 40)), "long": normal((2, 1500)), "image": normal((1, 8, 9, 9))})
    scores = graph.op("MatMul", "x", graph.op("Transpose", "x", perm=[0, 2, 1]))
    session = graph.assert_matches_cpu(
        graph.op("MatMul", graph.op("Softmax", graph.op("Mul", scores, 0.05)), "x"),
        graph.op("Conv", "image", normal((12, 8, 3, 3), scale=0.1)),
        graph.op("LayerNormalization", "long", normal(1500)),
        graph.op("ReduceMean", "long"),
        graph.op("CumSum", graph.op("Abs", "long"), 1),
    )
    assert set(session.families()) >= {"attention", "gemm", "rows", "reduce", "scan"}
    half = Graph({"x": normal((19, 24), np.float16)})
    half.assert_matches_cpu(half.op("MatMul", "x", normal((24, 20), np.float16, scale=0.2)))


@pytest.mark.parametrize(
    ("masks", "lanes"),
    [
        ("minimum_limits,no_matrices,no_mapped_memory,short_submissions", 4),
        ("minimum_limits,no_subgroups,no_float16,no_int64,no_dot_products,unknown_device", 8),
        ("no_matrices,wide_offsets", 16),
    ],
)
def test_kernel_families(masks, lanes):
    script = "vulkan.register(); import test_weak_devices as t; print(vulkan.devices()[0].name); t.check_arithmetic()"
    # With 16 lanes, lavapipe overruns its own stack when it compiles a shader with int64 elements.
    script += "; t.check_ordering()" if lanes < 16 else ""
    result = run_fresh(script, ORT_VULKAN_MASK=masks, **{LANES: str(32 * lanes)})
    assert result.returncode == 0, result.stderr
    if "llvmpipe" in device().name:
        assert f"{32 * lanes} bits" in result.stdout


def test_float64_falls_back_to_the_cpu_on_a_device_without_it():
    graph = Graph({"x": normal(9, np.float64), "y": normal(9)})
    outputs = graph.op("Exp", "x", name="wide"), graph.op("Exp", "y")
    session = graph.assert_matches_cpu(*outputs, options={"debug": "no_float64"}, fallback=True)
    declined = [(node["node"], node["reason"]) for node in session.report()["declined"]]
    assert declined == [("wide", "the device does not support float64")]


def test_unknown_mask_is_refused():
    result = run_fresh("vulkan.register(); vulkan.provider()", ORT_VULKAN_MASK="no_luck")
    assert "ORT_VULKAN_MASK holds 'no_luck'" in result.stderr


def test_unmapped_memory_stages_even_small_uploads():
    graph = Graph({"x": normal(100)})
    session = graph.assert_matches_cpu(graph.op("Neg", "x"), options={"debug": "no_mapped_memory"})
    # On its own device: one block each for tensors, tables, uploads and downloads.
    assert session.counts()["allocations"] >= 4
