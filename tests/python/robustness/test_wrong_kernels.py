"""A driver that gets matrices or dot products wrong is found out before any result depends on it."""

import json

import pytest
from stand_ins import run_on

from harness import device

MATRIX_MULTIPLY_ADD, SIGNED_DOT, NOTHING = "4459", "4450", "65535"
SCRIPT = """
import json, sys
import numpy as np
import onnxruntime_ep_vulkan as vulkan
from harness import *

vulkan.register()
kind, cache, debug = sys.argv[1:]
shape = 2, 3, 40, 64
graph = Graph({"x": integers(shape, 0, 255, np.uint8) if kind == "bytes" else normal(shape, np.float16)}, opset=23)
if kind == "attention":
    y = graph.op("Attention", *"xxx")
elif kind == "bytes":
    y = graph.op("MatMulInteger", "x", integers((64, 48), 0, 255, np.uint8))
else:
    y = graph.op("MatMul", "x", normal((64, 48), np.float16, scale=0.1))
first, second = (graph.assert_matches_cpu(y, options={"cache_dir": cache, "debug": debug}) for _ in range(2))
print(json.dumps({"kernel": second.kernels()[-1], "pipelines": first.counts()["pipelines"]}))
"""

pytestmark = pytest.mark.skipif("not device().matrices")


def run(opcode, kind, cache="", debug=""):
    result = run_on("miscompiler", SCRIPT, kind, cache, debug, MISCOMPILED=opcode)
    assert result.returncode == 0, result.stderr
    warnings = [line for line in result.stderr.splitlines() if "is off" in line]
    return json.loads(result.stdout.splitlines()[-1]), warnings


@pytest.mark.parametrize(
    ("opcode", "kind", "family", "instead"),
    [
        (MATRIX_MULTIPLY_ADD, "product", "gemm.staged", "portable"),
        (MATRIX_MULTIPLY_ADD, "attention", "attention.staged", "portable"),
        (MATRIX_MULTIPLY_ADD, "bytes", "gemm.staged-int8", "dot4"),
        (SIGNED_DOT, "bytes", "gemm.dot4", "portable"),
    ],
)
def test_a_wrong_family_is_turned_off_with_one_warning(opcode, kind, family, instead):
    facts, [warning] = run(opcode, kind, debug="no_matrices" if opcode == SIGNED_DOT else "")
    assert f"The kernel {family} is off on {device().name}" in warning
    assert f".{instead}/" in facts["kernel"]


def test_the_fault_would_otherwise_show():
    result = run_on("miscompiler", SCRIPT, "product", "", "unchecked", MISCOMPILED=MATRIX_MULTIPLY_ADD)
    assert "Not equal to tolerance" in result.stderr


@pytest.mark.parametrize(
    ("opcode", "tier", "warning_count"), [(MATRIX_MULTIPLY_ADD, "portable", 1), (NOTHING, "staged", 0)]
)
def test_a_later_process_takes_the_verdict_from_the_cache(tmp_path, opcode, tier, warning_count):
    (cold, _), (warm, warnings) = (run(opcode, "product", tmp_path) for _ in range(2))
    assert cold["kernel"] == warm["kernel"]
    assert warm["kernel"].startswith(f"gemm.{tier}/")
    assert len(warnings) == warning_count
    # One packs the weight.
    assert warm["pipelines"] == 2 < cold["pipelines"]


def test_selftest_names_the_wrong_kernels():
    script = "import sys; from onnxruntime_ep_vulkan._cli import main; sys.exit(main(sys.argv[1:]))"
    result = run_on(
        "miscompiler", script, "selftest", "--only", "gemm.dot4/64x32", "-ocache_dir=", MISCOMPILED=SIGNED_DOT
    )
    assert result.returncode == 1
    assert "0 of 2 are right" in result.stdout
    assert "| gemm.dot4/64x32x64/split | int8 product |" in result.stdout
