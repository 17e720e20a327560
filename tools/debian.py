"""Unpacks Debian's packages into a folder, without root and apart from the system's own apt state."""

import contextlib
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from tools.project import DevError, run

KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def unpack(folder: Path, suite: str, architecture: str, packages: list[str], *, dependencies: bool) -> None:
    """Replaces the folder with the packages' files. No script of theirs runs."""
    with _apt(f"deb [arch={architecture} signed-by={KEYRING}]", suite, architecture) as (apt, downloads):
        apt(*(["install", "--download-only", "--no-install-recommends"] if dependencies else ["download"]), *packages)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for package in downloads.glob("*.deb"):
            run("dpkg-deb", "--extract", package, folder)
    # Debian's packages leave these links to the installer.
    for name in ("bin", "lib", "lib64"):
        if not os.path.lexists(folder / name):
            (folder / name).symlink_to(f"usr/{name}")


def unpack_source(folder: Path, suite: str, package: str) -> None:
    """Replaces the folder with the package's source as its makers released it, without Debian's patches."""
    with _apt(f"deb-src [signed-by={KEYRING}]", suite, "amd64") as (apt, downloads):
        apt("source", "--download-only", package)
        (original,) = downloads.glob("*.orig.tar.?z")
        with tarfile.open(original) as archive:
            archive.extractall(downloads / "source", filter="data")
        (top,) = (downloads / "source").iterdir()
        shutil.rmtree(folder, ignore_errors=True)
        shutil.move(top, folder)


@contextlib.contextmanager
def _apt(kind: str, suite: str, architecture: str) -> Iterator[tuple[Callable[..., None], Path]]:
    """An apt-get that knows one suite and takes nothing for installed, and the folder into which it downloads."""
    mirror = _mirror()
    with tempfile.TemporaryDirectory() as temporary:
        state = Path(temporary)
        for name in ("lists/partial", "archives/partial", "empty"):
            (state / name).mkdir(parents=True)
        (state / "status").touch()
        (state / "sources.list").write_text(f"{kind} {mirror} {suite} main\n")
        settings = {
            "Acquire::Languages": "none",
            "Acquire::Retries": "3",
            "APT::Architecture": architecture,
            "APT::Architectures": architecture,
            "APT::Sandbox::User": "root",  # Otherwise root downloads as a user who cannot enter the folder.
            "Debug::NoLocking": "true",
            "Dir::Cache": state,
            "Dir::Etc::PreferencesParts": state / "empty",
            "Dir::Etc::SourceList": state / "sources.list",
            "Dir::Etc::SourceParts": state / "empty",
            "Dir::State::Lists": state / "lists",
            "Dir::State::Status": state / "status",
        }

        def apt(*arguments: str) -> None:
            options = [f"-o{name}={value}" for name, value in settings.items()]
            run("apt-get", "-qq", *options, *arguments, cwd=state / "archives")

        apt("update", "--error-on=any")
        yield apt, state / "archives"


def _mirror() -> str:
    if not (shutil.which("apt-get") and KEYRING.exists()):
        raise DevError("this needs Debian's packages, and so apt-get and the package debian-archive-keyring")
    if chosen := os.environ.get("ORT_VULKAN_DEBIAN_MIRROR"):
        return chosen
    sources = subprocess.run(["apt-get", "update", "--print-uris"], capture_output=True, text=True).stdout
    if not (found := re.search(r"^'(\S+/debian)/dists/", sources, re.MULTILINE)):
        raise DevError("apt knows no Debian mirror: set ORT_VULKAN_DEBIAN_MIRROR to the address of one")
    return found[1]
