"""Only one source file speaks to the operating system, and none uses what one of the compilers lacks."""

import re
from pathlib import Path

import pytest

SOURCES = Path(__file__).parents[2] / "src"
SYSTEM_FILE = SOURCES / "gpu" / "os.cc"
# The standard library's headers have no extension, so any other is a dependency's or the system's.
SYSTEM_HEADER = r"#\s*include\s*<(?!glslang/|nlohmann/|onnxruntime|vk_mem_alloc|vma/|vulkan/|xxhash)[^>]*\.h>"
SYSTEM_CALL = rf"{SYSTEM_HEADER}|\bgetenv\b|\b(_WIN32|__APPLE__|__linux__|__x86_64__)\b"
NOT_IN_MSVC = r"\b(__attribute__|__builtin_\w+|__int128|_Float16|ssize_t|M_PI\w*)\b"
NOT_IN_APPLES_LIBRARY = r"\bstd::(jthread|stop_token)\b"
UNPORTABLE = re.compile(f"{SYSTEM_CALL}|{NOT_IN_MSVC}|{NOT_IN_APPLES_LIBRARY}")


def test_sources_are_portable():
    files = [path for path in SOURCES.rglob("*") if path.suffix in (".cc", ".h")]
    assert {file for file in files if UNPORTABLE.search(file.read_text(encoding="utf-8"))} == {SYSTEM_FILE}


@pytest.mark.parametrize(
    "line", ["#include <unistd.h>", "#include <sys/mman.h>", "#ifdef _WIN32", "unsigned __int128 a;", "std::jthread a;"]
)
def test_the_rule_catches(line):
    assert UNPORTABLE.search(line)
