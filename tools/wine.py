"""Runs conda-forge's Python for Windows under Debian's Wine, which passes Vulkan on to this machine's lavapipe."""

import os
import shutil
from pathlib import Path

from tools import debian, dependencies
from tools.environment import LAVAPIPE, VULKAN, expose_vulkan
from tools.guest import Guest
from tools.platforms import WINDOWS
from tools.project import HOME, SETTINGS, VENV, link, log, once, run

FOLDER = HOME / "wine"
LIBRARIES = FOLDER / "usr/lib/x86_64-linux-gnu"
PROGRAMS = FOLDER / "usr/lib/wine"
# Wine's dependencies are mostly for sound and graphics. A console program needs only these.
PACKAGES = ["wine", "wine64", "libwine", "libz-mingw-w64", "libc6", "libgcc-s1", "liblzma5", "libstdc++6", "libunwind8"]


def guest() -> Guest:
    suite = SETTINGS["tool"]["dev"]["debian"]["suite"]
    once(FOLDER, "wine", (suite, PACKAGES), lambda: _install(suite))
    python = dependencies.conda_prefix("windows-python") / "python.exe"
    return Guest(WINDOWS, [str(PROGRAMS / "wine64")], _variables(), python, "3.11", ["win_amd64"], _windows_path)


def _windows_path(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


def _variables() -> dict[str, str]:
    expose_vulkan()
    # Wine hands these on to Windows programs, for which they would be wrong.
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "PIP_", "XDG_"))}
    return kept | {
        "DISPLAY": "",
        "LC_ALL": "C.UTF-8",  # For the names of files. Windows programs get the code pages 1252 and 437.
        "LD_LIBRARY_PATH": f"{VULKAN / 'lib'}:{LIBRARIES}",
        "VK_DRIVER_FILES": str(next(LAVAPIPE.glob("lvp_icd.*.json"))),
        "WINEDEBUG": os.environ.get("WINEDEBUG", "-all"),
        # Wine would offer to download the first two. Its own C library lacks functions that NumPy calls.
        "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=;ucrtbase=n,b",
        "WINEPREFIX": str(FOLDER / "prefix"),
    }


def _install(suite: str) -> None:
    log(f"installing Wine from Debian {suite}")
    debian.unpack(FOLDER, suite, "amd64", PACKAGES, dependencies=False)
    shutil.rmtree(LIBRARIES / "wine/i386-windows")
    # It runs with its own release's C library, so it must never start one of this machine's programs, such as a shell.
    for name in ("wine64", "wineserver64"):
        run(VENV / "bin/patchelf", "--set-interpreter", LIBRARIES / "ld-linux-x86-64.so.2", PROGRAMS / name)
    link(PROGRAMS / "wineserver", Path("wineserver64"))
    link(FOLDER / "usr/share/wine/wine", Path())  # Where a server that has been moved looks for its tables.

    # Debian's installer gives Wine its zlib in the same way: with the mark of a built-in library after the DOS header.
    zlib, mark = bytearray((FOLDER / "usr/x86_64-w64-mingw32/lib/zlib1.dll").read_bytes()), b"Wine builtin DLL\0"
    zlib[64 : 64 + len(mark)] = mark
    (LIBRARIES / "wine/x86_64-windows/zlib1.dll").write_bytes(zlib)
    run(PROGRAMS / "wine64", "wineboot", "--init", env=_variables())
    run(PROGRAMS / "wineserver", "--wait", env=_variables())
