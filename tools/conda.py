"""Installs the pinned conda-forge packages without conda: python -m tools.conda PREFIX GROUP..."""

import asyncio
import os
import shutil
import sys
from pathlib import Path

from tools.project import SETTINGS, conda_record

try:
    from rattler import Platform, VirtualPackage, install, solve
except ModuleNotFoundError:
    sys.exit(f"Fetching from conda-forge needs py-rattler: {sys.executable} -m pip install py-rattler")

GROUPS = SETTINGS["tool"]["dev"]["conda"] | SETTINGS["tool"]["dev"]["programs"]


async def install_groups(prefix: Path, groups: list[str]) -> None:
    specs = [spec for group in groups for spec in GROUPS[group]]
    windows = groups == ["windows-python"]
    platform = Platform("win-64") if windows else Platform.current()
    system = [] if windows else VirtualPackage.detect()
    records = await solve(["conda-forge"], specs, platforms=[platform, Platform("noarch")], virtual_packages=system)
    await install(records, prefix, platform=platform, show_progress=sys.stderr.isatty())


def collect_licences(prefix: Path) -> None:
    """Gathers the licences of what the plugin contains; conda keeps them out of the prefix."""
    # Only ONNX Runtime's headers are used, and none of the libraries that it was built from.
    unused = shutil.ignore_patterns("build-ci")
    for spec in GROUPS["build"]:
        name = spec.split()[0]
        licences = Path(conda_record(prefix, name)["extracted_package_dir"], "info", "licenses")
        shutil.copytree(licences, prefix / "third_party_licenses" / name, ignore=unused, dirs_exist_ok=True)


if __name__ == "__main__":
    prefix, groups = Path(sys.argv[1]), sys.argv[2:]
    asyncio.run(install_groups(prefix, groups))
    if "build" in groups:
        collect_licences(prefix)
    # Rattler's worker threads can crash an interpreter that is shutting down.
    os._exit(0)
