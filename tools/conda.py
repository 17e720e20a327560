"""Installs the pinned conda-forge packages without conda: python -m tools.conda PREFIX GROUP..."""

import asyncio
import json
import os
import shutil
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve

from tools.project import SETTINGS


async def install_groups(prefix: Path, groups: list[str]) -> None:
    specs = [spec for group in groups for spec in SETTINGS["tool"]["dev"]["conda"][group]]
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=sys.stderr.isatty())


def collect_licences(prefix: Path) -> None:
    """Gathers the licences of what a wheel contains; conda keeps them out of the prefix."""
    for spec in SETTINGS["tool"]["dev"]["conda"]["build"]:
        name = spec.split()[0]
        record = json.loads(next(prefix.glob(f"conda-meta/{name}-[0-9]*.json")).read_text())
        licences = Path(record["extracted_package_dir"], "info", "licenses")
        if licences.is_dir():
            shutil.copytree(licences, prefix / "third_party_licenses" / name, dirs_exist_ok=True)


if __name__ == "__main__":
    asyncio.run(install_groups(Path(sys.argv[1]), sys.argv[2:]))
    collect_licences(Path(sys.argv[1]))
    # Rattler's worker threads can crash an interpreter that is shutting down.
    os._exit(0)
