"""The audit of a wheel can fail, and MoltenVK is taken from its release."""

import io
import subprocess
import tarfile

import pytest

from tools import wheel
from tools.platforms import LINUX, LINUX_ARM
from tools.project import DevError

LEAKY = """
#include <string>
extern "C" int missing();
extern "C" int stray() { return missing() + std::stoi(std::to_string(missing())); }
"""


def test_audit_names_each_fault(tmp_path):
    pytest.importorskip("lief")
    from tools.audit import library_faults, read_library

    subprocess.run(
        ["c++", "-xc++", "-", "-shared", "-fPIC", "-o", tmp_path / "a.so"], input=LEAKY, text=True, check=True
    )
    library = read_library((tmp_path / "a.so").read_bytes())
    other = LINUX_ARM if library.processor == "X86_64" else LINUX
    processor, imports, undefined, extra, absent = library_faults(library, other, {"entry"})
    assert processor.startswith("is for the processor")
    assert imports.startswith("imports") and "libstdc++.so.6" in imports and "libc.so.6" not in imports
    assert extra.startswith("also exports") and "stray" in extra
    assert (undefined, absent) == ("leaves undefined missing", "does not export entry")


def write_archive(path, members):
    with tarfile.open(path, "w") as archive:
        for name, data in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return path


def test_moltenvk_comes_with_its_licence(tmp_path):
    members = {"MoltenVK/MoltenVK/dynamic/dylib/macOS/libMoltenVK.dylib": b"code", "MoltenVK/LICENSE": b"terms"}
    wheel.unpack_moltenvk(write_archive(tmp_path / "release.tar", members), tmp_path)
    assert (tmp_path / "libMoltenVK.dylib").read_bytes() == b"code"
    assert (tmp_path / "third_party_licenses/MoltenVK/LICENSE").read_bytes() == b"terms"


def test_another_archive_is_refused(tmp_path):
    with pytest.raises(DevError, match=r"is not the MoltenVK-macos\.tar.*libMoltenVK\.dylib"):
        wheel.unpack_moltenvk(write_archive(tmp_path / "other.tar", {"README": b""}), tmp_path)
