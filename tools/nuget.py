"""Packs the wheels' libraries as a NuGet package, and has an application use it."""

import os
import shutil
import tempfile
import zipfile
from pathlib import Path

from tools import dependencies
from tools.build import PACKAGE
from tools.platforms import LINUX, PLATFORMS, Platform
from tools.project import ROOT, SETTINGS, DevError, log, run
from tools.wheel import DIST, LICENCES, MOLTENVK

NAME = "OnnxRuntime.EP.Vulkan"
VERSION = SETTINGS["project"]["version"]


def pack(wheels: list[Path]) -> Path:
    platforms = {_platform_of(wheel): wheel for wheel in wheels}
    dependencies.install()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        shutil.copytree(ROOT / "dotnet", folder, dirs_exist_ok=True)
        for platform, wheel in platforms.items():
            _take_libraries(wheel, platform, folder / "content")
        DIST.mkdir(exist_ok=True)
        properties = [f"-p:Version={VERSION}", f"-p:Content={folder / 'content'}"]
        _dotnet(
            folder, "pack", folder / "package", "--source", folder / "package", "--output", folder / "feed", *properties
        )
        if LINUX in platforms:
            _dotnet(folder, "build", folder / "check", "--source", folder / "feed", "--output", folder / "application")
            _dotnet(folder, folder / "application" / "Check.dll")
        else:
            log(f"without a wheel for {LINUX.name}, no application here can try the package")
        return Path(shutil.copy(folder / "feed" / f"{NAME}.{VERSION}.nupkg", DIST))


def _platform_of(wheel: Path) -> Platform:
    for platform in PLATFORMS.values():
        if wheel.match(f"{PACKAGE}-{VERSION}-*{platform.wheel_tag}*.whl"):
            return platform
    raise DevError(f"{wheel} is not a wheel that ./dev wheel builds for version {VERSION}")


def _take_libraries(wheel: Path, platform: Platform, content: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            name = member.filename.removeprefix(f"{PACKAGE}/")
            if name in (platform.library(PACKAGE), MOLTENVK):
                target = content / "runtimes" / platform.runtime_id / "native" / name
            elif name.startswith(LICENCES) and not member.is_dir():
                target = content / name
            else:
                continue
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(archive.read(member))


def _dotnet(folder: Path, *arguments: str | Path) -> None:
    """With caches of its own, where no earlier package of the same version can be found."""
    variables = {
        "DOTNET_CLI_HOME": str(folder / "home"),
        "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
        "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE": "1",
        "DOTNET_GENERATE_ASPNET_CERTIFICATE": "0",
        "DOTNET_NOLOGO": "1",
        "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
        "MSBUILDDISABLENODEREUSE": "1",
        "NUGET_PACKAGES": str(folder / "packages"),
        "NuGetAudit": "false",
        "UseSharedCompilation": "false",
    }
    run(dependencies.conda_prefix("dotnet") / "lib/dotnet/dotnet", *arguments, env=os.environ | variables)
