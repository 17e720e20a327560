"""The platforms for which there is a wheel."""

import dataclasses
from typing import Literal


@dataclasses.dataclass(frozen=True)
class Platform:
    name: str
    system: Literal["Linux", "Windows", "Darwin"]
    """As CMake calls it."""
    processor: Literal["x86_64", "aarch64"]
    target: str
    """For Zig, with the oldest system on which the libraries load."""
    wheel_tag: str
    runtime_id: str
    """.NET's name for it."""

    def library(self, name: str) -> str:
        return {"Linux": f"lib{name}.so", "Windows": f"{name}.dll", "Darwin": f"lib{name}.dylib"}[self.system]


LINUX = Platform("manylinux_x86_64", "Linux", "x86_64", "x86_64-linux-gnu.2.17", "manylinux_2_17_x86_64", "linux-x64")
LINUX_ARM = Platform(
    "manylinux_aarch64", "Linux", "aarch64", "aarch64-linux-gnu.2.17", "manylinux_2_17_aarch64", "linux-arm64"
)
WINDOWS = Platform("win_amd64", "Windows", "x86_64", "x86_64-windows-gnu", "win_amd64", "win-x64")
WINDOWS_ARM = Platform("win_arm64", "Windows", "aarch64", "aarch64-windows-gnu", "win_arm64", "win-arm64")
# ONNX Runtime's own wheels need macOS 14.
MACOS = Platform("macosx_arm64", "Darwin", "aarch64", "aarch64-macos.14.0", "macosx_14_0_arm64", "osx-arm64")

PLATFORMS = {platform.name: platform for platform in (LINUX, LINUX_ARM, WINDOWS, WINDOWS_ARM, MACOS)}
