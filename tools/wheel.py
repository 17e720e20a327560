"""Builds the release wheel, which needs no more of the system than glibc 2.17 and libgcc."""

import re
import tempfile
import zipfile
from pathlib import Path

from tools import build, dependencies
from tools.project import LOCAL, PYTHON, ROOT, VENV, DevError, conda_record, locked, run

FOLDER = LOCAL / "wheel"
PLATFORM = "manylinux_2_17_x86_64"
MAX_BYTES = 15_000_000

# The versions of libstdc++'s symbols. In the wheel they belong to the bundled copy, but under these names auditwheel
# would take them for demands on the system's.
LIBSTDCXX_VERSION = re.compile(rb"(GLIBC(?=XX_3\.4[.\0])|CXXAB(?=I_1\.3[.\0]))")
PRIVATE_VERSION = b"ORTVK"

LIBSTDCXX_NOTICE = """\
libortvk_stdc++.so is the C++ library of GCC {version} as conda-forge built it, with its symbols and their versions
renamed. Its licence is the GNU GPL 3 with the GCC Runtime Library Exception. Its source is at
https://ftp.gnu.org/gnu/gcc/gcc-{version}/, and the patches at https://github.com/conda-forge/ctng-compilers-feedstock.
"""


def build_wheel() -> Path:
    """Compiles what has changed since the last call, and returns the audited wheel in dist/."""
    dependencies.install("wheel")
    dependencies.install_build_backend()
    compiler = dependencies.compiler("manylinux")
    with locked(FOLDER), tempfile.TemporaryDirectory() as temporary:
        raw, complete, audited = (Path(temporary, name) for name in ("raw", "complete", "audited"))
        variables = build.tool_environment() | {
            "CXX": str(compiler / "bin" / "x86_64-conda-linux-gnu-g++"),
            "CMAKE_CXX_COMPILER_LAUNCHER": build.LAUNCHER,
        }
        settings = [f"build-dir={FOLDER}", "cmake.define.ORTVK_BUNDLE_LIBSTDCXX=ON"]
        # An isolated build has new tools each time, and so would start from nothing.
        options = ["--verbose", "--no-deps", "--no-build-isolation"]
        options += [f"--config-settings={setting}" for setting in settings]
        run(PYTHON, "-m", "pip", "wheel", *options, "--wheel-dir", raw, ROOT, env=variables)

        (wheel,) = raw.iterdir()
        complete.mkdir()
        _adopt_libstdcxx(wheel, complete / wheel.name, compiler)
        options = ["--plat", PLATFORM, "--only-plat", "--wheel-dir", str(audited)]
        run(VENV / "bin" / "auditwheel", "repair", *options, complete / wheel.name, env=variables)

        (wheel,) = audited.iterdir()
        if (size := wheel.stat().st_size) > MAX_BYTES:
            raise DevError(f"the wheel has {size:,} bytes, and may have {MAX_BYTES:,}")
        result = ROOT / "dist" / wheel.name
        result.parent.mkdir(exist_ok=True)
        result.write_bytes(wheel.read_bytes())
    return result


def _adopt_libstdcxx(source: Path, target: Path, compiler: Path) -> None:
    """Copies a wheel, giving its libstdc++ private versions and a licence. auditwheel then rewrites the RECORD."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for entry in old.infolist():
            data = old.read(entry)
            new.writestr(
                entry, LIBSTDCXX_VERSION.sub(PRIVATE_VERSION, data) if entry.filename.endswith(".so") else data
            )

        folder = f"{build.PACKAGE}/third_party_licenses/libstdc++"
        new.writestr(
            f"{folder}/NOTICE", LIBSTDCXX_NOTICE.format(version=conda_record(compiler, "libstdcxx")["version"])
        )
        new.write(
            compiler / "share/licenses/libstdc++/RUNTIME.LIBRARY.EXCEPTION", f"{folder}/RUNTIME.LIBRARY.EXCEPTION"
        )
        # Of the compiler's packages, only this one has the text of the GPL.
        binutils = Path(conda_record(compiler, "binutils_impl_linux-64")["extracted_package_dir"])
        new.write(binutils / "info/licenses/COPYING3", f"{folder}/COPYING3")
