"""The environment in which programs find the fresh build, a Vulkan driver and the validation layers."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from tools.build import SCRIPTS, SITE
from tools.project import HOME, PREFIX, PYTHON, SETTINGS, VENV, link, log, once

# The prefix's lib folder stays off the search path: it would replace the system's libstdc++, zlib and more.
VULKAN = HOME / "vulkan"
LAVAPIPE = PREFIX / "share/vulkan/icd.d"
LAYER_MANIFEST = "VkLayer_khronos_validation.json"
LAYER = PREFIX / "lib" / "libVkLayer_khronos_validation.so"


def expose_vulkan() -> None:
    once(VULKAN, "vulkan", SETTINGS["tool"]["dev"]["conda"], _link_vulkan)


def environment() -> dict[str, str]:
    expose_vulkan()
    variables = dict(os.environ)

    def prepend(name: str, *folders: Path) -> None:
        variables[name] = os.pathsep.join(filter(None, [*map(str, folders), variables.get(name)]))

    prepend("PATH", SCRIPTS, VENV / "bin")
    prepend("PYTHONPATH", SITE)
    prepend("LD_LIBRARY_PATH", VULKAN / "lib")
    prepend("VK_ADD_LAYER_PATH", VULKAN / "layers")
    # Many tests start a Python, which without cached bytecode spends a second compiling what it imports.
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    variables.setdefault("ORT_VULKAN_BENCH_MODELS", str(HOME / "models"))
    if not (_has_gpu() or "VK_DRIVER_FILES" in variables or "VK_ICD_FILENAMES" in variables):
        log("no GPU found: using the software driver lavapipe (ORT_VULKAN_ALLOW_SOFTWARE=1, VK_DRIVER_FILES)")
        variables.setdefault("ORT_VULKAN_ALLOW_SOFTWARE", "1")
        variables["VK_DRIVER_FILES"] = str(next(LAVAPIPE.glob("lvp_icd.*.json")))
    return variables


def _has_gpu() -> bool:
    """Whether there is a device node that a hardware driver could open: DRM, NVIDIA, WSL or Mali."""
    patterns = ("dri/renderD*", "nvidia[0-9]*", "dxg", "mali[0-9]*")
    return any(os.access(node, os.R_OK | os.W_OK) for pattern in patterns for node in Path("/dev").glob(pattern))


def _link_vulkan() -> None:
    shutil.rmtree(VULKAN, ignore_errors=True)
    link(VULKAN / "lib" / "libvulkan.so.1", PREFIX / "lib" / "libvulkan.so.1")
    if not _system_runtime_loads(LAYER, PREFIX / "lib" / "libvulkan_lvp.so"):
        log("the system's libstdc++ is too old for lavapipe or the validation layers: using conda-forge's")
        for name in ("libstdc++.so.6", "libgcc_s.so.1"):
            link(VULKAN / "lib" / name, PREFIX / "lib" / name)

    manifest = json.loads((PREFIX / "share/vulkan/explicit_layer.d" / LAYER_MANIFEST).read_text())
    manifest["layer"]["library_path"] = str(LAYER)
    (VULKAN / "layers").mkdir()
    (VULKAN / "layers" / LAYER_MANIFEST).write_text(json.dumps(manifest))


def _system_runtime_loads(*libraries: Path) -> bool:
    """Whether the libraries load into a process that already has the system's libstdc++, as ONNX Runtime's does."""
    program = "import ctypes, sys; [ctypes.CDLL(name) for name in sys.argv[1:]]"
    return subprocess.run([PYTHON, "-c", program, "libstdc++.so.6", *libraries], capture_output=True).returncode == 0
