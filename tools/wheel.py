"""Builds a platform's release wheel. Its libraries hold glslang and the C++ runtime, and need only the C library."""

import shutil
import tarfile
import tempfile
from pathlib import Path

from tools import build, dependencies, glslang, toolchain
from tools.platforms import Platform
from tools.project import LOCAL, PREFIX, PYTHON, ROOT, VENV, DevError, locked, log, run

DIST = ROOT / "dist"
LICENCES = "third_party_licenses"
MOLTENVK = "libMoltenVK.dylib"
# The places of its library and licence in Khronos' MoltenVK-macos.tar.
MOLTENVK_MEMBERS = {
    MOLTENVK: f"MoltenVK/MoltenVK/dynamic/dylib/macOS/{MOLTENVK}",
    f"{LICENCES}/MoltenVK/LICENSE": "MoltenVK/LICENSE",
}


def build_wheel(platform: Platform, moltenvk: Path | None = None) -> Path:
    """Compiles what has changed since the last call, and returns the audited wheel in dist/."""
    dependencies.install("wheel", "audit")
    dependencies.install_build_backend()
    folder = LOCAL / "wheels" / platform.name
    with locked(folder), tempfile.TemporaryDirectory() as temporary:
        shipped = folder / "shipped"
        shutil.rmtree(shipped, ignore_errors=True)
        if platform.system == "Darwin" and moltenvk:
            unpack_moltenvk(moltenvk, shipped)
        elif platform.system == "Darwin":
            log("without --moltenvk, this wheel needs a MoltenVK on the user's system")
        _collect_licences(platform, shipped / LICENCES)

        wheel = _compile(platform, folder, shipped, Path(temporary, "raw"))
        if platform.system == "Linux":
            options = ["--plat", "auto", "--only-plat", "--wheel-dir", f"{temporary}/tagged"]
            run(VENV / "bin" / "auditwheel", "repair", *options, wheel, env=build.tool_environment())
            (wheel,) = Path(temporary, "tagged").iterdir()
            if platform.wheel_tag not in wheel.name:
                raise DevError(f"{wheel.name} should have earned the tag {platform.wheel_tag}")
        run(PYTHON, "-m", "tools.audit", platform.name, wheel)
        DIST.mkdir(exist_ok=True)
        return Path(shutil.copy(wheel, DIST))


def unpack_moltenvk(archive: Path, folder: Path) -> None:
    try:
        with tarfile.open(archive) as release:
            for name, member in MOLTENVK_MEMBERS.items():
                if (file := release.extractfile(member)) is None:
                    raise KeyError(f"{member} is not a file")
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(file.read())
    except (KeyError, tarfile.TarError) as error:
        raise DevError(f"{archive} is not the MoltenVK-macos.tar of a MoltenVK release: {error}") from error


def _compile(platform: Platform, folder: Path, shipped: Path, output: Path) -> Path:
    definitions = {
        "CMAKE_TOOLCHAIN_FILE": toolchain.cmake_file(platform),
        "glslang_DIR": glslang.cmake_package(platform),
        "ORTVK_PREFIX": build.local_prefix(),
        "ORTVK_SHIPPED_FILES": shipped,
    }
    settings = [f"build-dir={folder}", *(f"cmake.define.{name}={value}" for name, value in definitions.items())]
    # auditwheel gives a Linux wheel its tag, having checked it.
    tag = f"linux_{platform.processor}" if platform.system == "Linux" else platform.wheel_tag
    variables = build.tool_environment() | {"_PYTHON_HOST_PLATFORM": tag}
    # An isolated build has new tools each time, and so would start from nothing.
    options = ["--verbose", "--no-deps", "--no-build-isolation", *(f"--config-settings={each}" for each in settings)]
    run(PYTHON, "-m", "pip", "wheel", *options, "--wheel-dir", output, ROOT, env=variables)
    (wheel,) = output.iterdir()
    return wheel


def _collect_licences(platform: Platform, folder: Path) -> None:
    shutil.copytree(PREFIX / LICENCES, folder, ignore=shutil.ignore_patterns("glslang", "spirv-tools"))
    zig = toolchain.zig_folder()
    files = {
        "glslang": glslang.source() / "LICENSE.txt",
        "libc++": zig / "lib/libcxx/LICENSE.TXT",
        "libc++abi": zig / "lib/libcxxabi/LICENSE.TXT",
        "libunwind": zig / "lib/libunwind/LICENSE.TXT",
        "zig": zig / "LICENSE",
    }
    if platform.system == "Windows":
        files["mingw-w64"] = zig / "lib/libc/mingw/COPYING"
    for name, file in files.items():
        (folder / name).mkdir()
        shutil.copy(file, folder / name)
