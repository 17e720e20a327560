"""Another platform's Python, as this machine can run it."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from tools.platforms import Platform


@dataclasses.dataclass(frozen=True)
class Guest:
    platform: Platform
    emulator: list[str]
    """What stands before a program of the guest's on a command line."""
    variables: dict[str, str]
    """The whole environment, in which Vulkan is lavapipe."""
    python: Path
    python_version: str
    wheel_tags: list[str]
    """The platforms of the wheels that it can install."""
    path: Callable[[Path], str] = str
    """Spells one of this machine's paths for it."""
