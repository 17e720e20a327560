"""What `cmake --install` gives, used by the C++ examples after a move to another folder."""

import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from harness import Graph, normal
from tools.project import BUILD, PREFIX, ROOT

pytestmark = pytest.mark.skipif(not (BUILD / "cmake_install.cmake").exists(), reason="needs a build made by ./dev")


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def lay_out_runtime(folder):
    """ONNX Runtime as in its release archive: the prefix's headers, and the library from the Python package."""
    (folder / "lib").mkdir(parents=True)
    (folder / "include").symlink_to(PREFIX / "include/onnxruntime/core/session")
    for name in ("libonnxruntime.so", "libonnxruntime.so.1"):
        (folder / "lib" / name).symlink_to(next(Path(ort.__file__).parent.glob("capi/libonnxruntime.so.*")))
    return folder


def test_examples_run_with_the_moved_package(model, tmp_path):
    run("cmake", "--install", BUILD, "--prefix", tmp_path / "installed")
    package = (tmp_path / "installed").rename(tmp_path / "moved, ünïcödé")
    plugin = next(package.glob("lib*/libonnxruntime_ep_vulkan.so"))
    assert str(BUILD) not in run("ldd", plugin)
    assert (package / "share/doc/onnxruntime_ep_vulkan/third_party_licenses/glslang/LICENSE.txt").exists()

    prefixes = f"-DCMAKE_PREFIX_PATH={package};{lay_out_runtime(tmp_path / 'runtime')}"
    run(
        "cmake",
        "-GNinja",
        "-S",
        ROOT / "examples/cpp",
        "-B",
        "example",
        prefixes,
        f"-DVULKAN_INCLUDE_DIR={PREFIX}/include",
    )
    run("cmake", "--build", "example")
    printed = run("example/run_on_gpu", "model.onnx")

    assert "Kept on: the GPU" in printed
    values = np.array(re.search("Output:(.*)", printed)[1].split(), np.float32)
    np.testing.assert_allclose(values, model(np.arange(4)), rtol=1e-4, atol=1e-5)

    # The second model's result starts 12 bytes into the memory.
    graph = Graph({"x": np.zeros((1, 3), np.float32)})
    onnx.save(graph.model(graph.op("MatMul", "x", weight := normal((3, 8)))), "unaligned.onnx")
    for name, function, width in [("model.onnx", model, 4), ("unaligned.onnx", lambda x: x @ weight, 3)]:
        frames = [line.split() for line in re.findall(r"Frame \d:(.*)", run("example/run_on_frame", name))]
        want = function(np.repeat([[1], [2], [3]], width, axis=1))
        np.testing.assert_allclose(np.array(frames, np.float32), want, rtol=1e-4, atol=1e-5)
