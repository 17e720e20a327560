"""Installs the pinned conda-forge packages without conda: python -m tools.conda PREFIX GROUP..."""

import asyncio
import os
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve

from tools.project import SETTINGS


async def install_groups(prefix: Path, groups: list[str]) -> None:
    specs = [spec for group in groups for spec in SETTINGS["tool"]["dev"]["conda"][group]]
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(install_groups(Path(sys.argv[1]), sys.argv[2:]))
    # Rattler's worker threads can crash an interpreter that is shutting down.
    os._exit(0)
