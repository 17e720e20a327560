"""Runs Debian's Python and lavapipe for 64-bit Arm under qemu-user."""

import os

from tools import debian, dependencies
from tools.guest import Guest
from tools.platforms import LINUX_ARM
from tools.project import HOME, SETTINGS, log, once

SYSTEM = HOME / "arm64"
PACKAGES = ["libvulkan1", "mesa-vulkan-drivers", "python3", "python3-venv"]
# From manylinux2014 to the glibc of Debian's release.
GLIBC_VERSIONS = range(17, 42)


def guest() -> Guest:
    suite = SETTINGS["tool"]["dev"]["debian"]["suite"]

    def install() -> None:
        log(f"installing Python and lavapipe for Arm from Debian {suite}")
        debian.unpack(SYSTEM, suite, "arm64", PACKAGES, dependencies=True)

    once(SYSTEM, "system", (suite, PACKAGES), install)
    # conda-forge's build also emulates the programs that a program starts, which otherwise takes root to arrange.
    qemu = str(dependencies.conda_prefix("qemu") / "bin" / "qemu-execve-aarch64")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "LD_"))}
    variables = kept | {
        "PATH": str(SYSTEM / "usr/bin"),  # This machine's own programs would be taken for Arm's.
        "QEMU_CPU": "neoverse-n1",  # The default has every extension, and pointer authentication is slow to emulate.
        "QEMU_EXECVE": qemu,
        "QEMU_LD_PREFIX": str(SYSTEM),
        "VK_DRIVER_FILES": str(next(SYSTEM.glob("usr/share/vulkan/icd.d/lvp_icd*.json"))),
    }
    python = (SYSTEM / "usr/bin/python3").resolve()
    tags = ["manylinux2014_aarch64", *(f"manylinux_2_{minor}_aarch64" for minor in GLIBC_VERSIONS)]
    return Guest(LINUX_ARM, [qemu], variables, python, python.name.removeprefix("python"), tags)
