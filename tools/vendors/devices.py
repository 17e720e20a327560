"""The GPUs that Mesa opens when a small library answers for the kernel, and how to run a program on one."""

import dataclasses
import subprocess
import sys
from pathlib import Path

from tools import debian
from tools.project import BUILD, HOME, PYTHON, ROOT, once

MESA = HOME / "mesa"
LIBRARIES = MESA / "usr/lib/x86_64-linux-gnu"
STAND_INS = BUILD / "tests"
# Earlier releases lack the newest GPUs, and the shims for Apple's and NVIDIA's.
SUITE = "sid"


@dataclasses.dataclass(frozen=True)
class Gpu:
    driver: str
    kernel: Path
    variables: dict[str, str]


def _shimmed(driver: str, shim: str, **variables: str) -> Gpu:
    return Gpu(driver, LIBRARIES / f"lib{shim}_noop_drm_shim.so", variables)


def _amd(chip: str) -> Gpu:
    return _shimmed("radeon", "amdgpu", AMDGPU_GPU_ID=chip)


def _intel(device: str) -> Gpu:
    return Gpu(
        "intel", STAND_INS / "libxe_kernel.so", {"XE_DEVICE": device, "INTEL_XE_IGNORE_EXPERIMENTAL_WARNING": "1"}
    )


GPUS = {
    "gcn4": _amd("polaris10"),
    "vega-apu": _amd("renoir"),
    "rdna1": _amd("navi10"),
    "rdna2": _amd("navi21"),
    "rdna2-apu": _amd("rembrandt"),
    "rdna3": _amd("navi31"),
    "rdna3-apu": _amd("phoenix"),
    "rdna4": _amd("gfx1201"),
    "tigerlake": _intel("9a49 6 16 0 12 0"),
    "alchemist": _intel("56a0 32 16 16 12 55"),
    "meteorlake": _intel("7d55 8 16 0 12 71"),
    "lunarlake": _intel("64a0 8 8 0 20 4"),
    "battlemage": _intel("e20b 20 8 12 20 1"),
    "pantherlake": _intel("b080 12 8 0 30 0"),
    **{f"adreno{number}": _shimmed("freedreno", "freedreno", FD_GPU_ID=str(number)) for number in (740, 750, 830)},
    "apple-m1": _shimmed("asahi", "asahi"),
    "nvk-ada": _shimmed("nouveau", "nouveau", NOUVEAU_CHIPSET="192"),
}


def install() -> None:
    packages = ["mesa-vulkan-drivers", "mesa-drm-shim"]
    once(MESA, "mesa", (SUITE, packages), lambda: debian.unpack(MESA, SUITE, "amd64", packages, dependencies=True))


def run_python(
    gpu: Gpu, folder: Path, variables: dict[str, str], arguments: list[str]
) -> subprocess.CompletedProcess[str]:
    """Under the C library that Mesa was built for. What the compiler says of each pipeline goes into the folder."""
    own = {
        "ORT_VULKAN_LOADER": str(STAND_INS / "libspy.so"),
        "VK_DRIVER_FILES": str(next(MESA.glob(f"usr/share/vulkan/icd.d/{gpu.driver}_icd*.json"))),
        "SPY_DIR": str(folder),
        "MESA_SHADER_CACHE_DISABLE": "true",
        "ORT_DISABLE_TELEMETRY": "1",
    }
    loader: list[str | Path] = [
        LIBRARIES / "ld-linux-x86-64.so.2",
        "--library-path",
        LIBRARIES,
        "--preload",
        gpu.kernel,
    ]
    return subprocess.run(
        [*loader, PYTHON, *arguments],
        cwd=ROOT,
        env=variables | gpu.variables | own,
        stdout=subprocess.PIPE,
        stderr=sys.stderr,
        text=True,
    )
