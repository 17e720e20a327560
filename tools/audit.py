"""Checks a wheel's size, and what its libraries import and export: python -m tools.audit PLATFORM WHEEL"""

import dataclasses
import re
import sys
import zipfile
from pathlib import Path
from typing import Any

import lief

from tools.build import PACKAGE
from tools.platforms import PLATFORMS, Platform

MAX_BYTES = 15_000_000
EXPORTS = {
    PACKAGE: {"CreateEpFactories", "ReleaseEpFactory"},
    "ort_vulkan_devices": {"ort_vulkan_devices_json", "ort_vulkan_tune_json"},
}
# The api-ms-win sets are part of Windows 10, unlike vcruntime, msvcp and mingw-w64's libraries.
SYSTEM_LIBRARIES = {
    "Linux": r"lib(c|m|dl|pthread|rt)\.so\.\d|ld-linux-[\w-]+\.so\.\d",
    "Windows": r"(?i)(kernel32|ntdll|advapi32|api-ms-win-(crt|core)-[\w-]+)\.dll",
    "Darwin": r"/usr/lib/libSystem\.B\.dylib",
}
PROCESSORS = {"AMD64": "x86_64", "X86_64": "x86_64", "ARM64": "aarch64", "AARCH64": "aarch64"}


@dataclasses.dataclass(frozen=True)
class Library:
    processor: str
    imports: set[str]
    exports: set[str]
    unbound: set[str]
    """The symbols that it needs and that the linker found in no library."""


def read_library(data: bytes) -> Library:
    binary: Any = lief.parse(data)
    if binary is None:
        sys.exit("a library of the wheel is in no format that a system loads")
    if isinstance(binary, lief.PE.Binary):
        exports = {str(function.name) for function in binary.exported_functions}
        return Library(binary.header.machine.name, {str(each.name) for each in binary.imports}, exports, set())
    if isinstance(binary, lief.MachO.Binary):
        return Library(
            binary.header.cpu_type.name,
            {each.name for each in binary.libraries if each.command != lief.MachO.LoadCommand.TYPE.ID_DYLIB},
            {str(symbol.name).removeprefix("_") for symbol in binary.exported_symbols},
            {str(binding.symbol.name) for binding in binary.bindings if not binding.has_library},
        )
    symbols = [symbol for symbol in binary.dynamic_symbols if symbol.name]
    needed = (symbol for symbol in symbols if symbol.shndx == 0 and symbol.binding != lief.ELF.Symbol.BINDING.WEAK)
    return Library(
        binary.header.machine_type.name,
        set(binary.libraries),
        {symbol.name for symbol in symbols if symbol.exported},
        {
            symbol.name
            for symbol in needed
            if not (symbol.symbol_version and symbol.symbol_version.has_auxiliary_version)
        },
    )


def library_faults(library: Library, platform: Platform, exports: set[str]) -> list[str]:
    foreign = {name for name in library.imports if not re.fullmatch(SYSTEM_LIBRARIES[platform.system], name)}
    faults = {
        "is for the processor": {library.processor} if PROCESSORS.get(library.processor) != platform.processor else {},
        "imports": foreign,
        "leaves undefined": library.unbound,
        "also exports": library.exports - exports,
        "does not export": exports - library.exports,
    }
    return [f"{fault} {', '.join(sorted(names))}" for fault, names in faults.items() if names]


def main(platform: Platform, wheel: Path) -> None:
    size = wheel.stat().st_size
    faults = [f"it has {size:,} bytes, and may have {MAX_BYTES:,}"] if size > MAX_BYTES else []
    print(f"{wheel.name}: {size:,} bytes")
    with zipfile.ZipFile(wheel) as archive:
        for name, exports in EXPORTS.items():
            file = platform.library(name)
            library = read_library(archive.read(f"{PACKAGE}/{file}"))
            print(
                f"  {file} exports {', '.join(sorted(library.exports))}; imports {', '.join(sorted(library.imports))}"
            )
            faults += [f"{file} {fault}" for fault in library_faults(library, platform, exports)]
    if faults:
        sys.exit(f"{wheel.name} fails its audit: {'; '.join(faults)}")


if __name__ == "__main__":
    main(PLATFORMS[sys.argv[1]], Path(sys.argv[2]))
