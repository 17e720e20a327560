"""The plugin's symbols, and those of its glslang, stay apart from the rest of the process."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import onnxruntime_ep_vulkan as vulkan

pytestmark = pytest.mark.skipif(not (sys.platform == "linux" and shutil.which("c++")), reason="needs GCC's tools")

# One function that the plugin calls in glslang, and one that glslang calls in itself.
OTHER_GLSLANG = """
#include <cstdlib>
namespace glslang { bool InitializeProcess() { std::abort(); } }
extern "C" int ShInitialize() { std::abort(); }
"""
RUN_BESIDE_IT = """
import ctypes
ctypes.CDLL("./libglslang.so.16", ctypes.RTLD_GLOBAL)
import numpy as np, onnxruntime as ort, onnxruntime_ep_vulkan as vulkan
vulkan.register()
session = ort.InferenceSession("model.onnx", providers=[vulkan.provider(cache_dir="")], enable_fallback=False)
assert session.get_providers()[0] == vulkan.get_ep_name()
session.run(None, {"x": np.ones((2, 4), np.float32)})
"""


def exports(library):
    command = ["nm", "--dynamic", "--defined-only", "--portability", library]
    symbols = map(str.split, subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines())
    return {name for name, kind, *_ in symbols if kind != "A"}  # "A" marks the name of a version.


def test_plugin_exports_only_its_entry_points():
    assert exports(vulkan.get_library_path()) == {"CreateEpFactories", "ReleaseEpFactory"}


def test_plugin_is_never_unloaded():
    """On an old glibc, a thread that ended after the unloading would crash."""
    assert b"NODELETE" in subprocess.check_output(["readelf", "--dynamic", vulkan.get_library_path()])


def test_bundled_libraries_export_only_private_names():
    libraries = list(Path(vulkan.get_library_path()).parent.glob("libortvk_*.so"))
    if not libraries:
        pytest.skip("a wheel's glslang is linked in")
    assert not {name for library in libraries for name in exports(library) if not name.startswith("ortvk_")}


def test_shaders_compile_beside_another_glslang(model):
    compiler = ["c++", "-xc++", "-", "-shared", "-fPIC", "-Wl,-soname,libglslang.so.16", "-o", "libglslang.so.16"]
    subprocess.run(compiler, input=OTHER_GLSLANG, text=True, check=True)
    subprocess.run([sys.executable, "-c", RUN_BESIDE_IT], check=True)
