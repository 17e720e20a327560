"""What `cmake --install` gives, used by the C++ example after a move to another folder."""

import re
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest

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


def test_example_runs_with_the_moved_package(model, tmp_path):
    run("cmake", "--install", BUILD, "--prefix", tmp_path / "installed")
    package = (tmp_path / "installed").rename(tmp_path / "moved, ünïcödé")
    plugin = next(package.glob("lib*/libonnxruntime_ep_vulkan.so"))
    assert str(BUILD) not in run("ldd", plugin)
    assert (package / "share/doc/onnxruntime_ep_vulkan/third_party_licenses/glslang/LICENSE.txt").exists()

    prefixes = f"-DCMAKE_PREFIX_PATH={package};{lay_out_runtime(tmp_path / 'runtime')}"
    run("cmake", "-GNinja", "-S", ROOT / "examples/cpp", "-B", "example", prefixes)
    run("cmake", "--build", "example")
    printed = run("example/run_on_gpu", "model.onnx")

    assert "Kept on: the GPU" in printed
    values = np.array(re.search("Output:(.*)", printed)[1].split(), np.float32)
    np.testing.assert_allclose(values, model(np.arange(4)), rtol=1e-4, atol=1e-5)
