"""Each room of src/ includes only rooms below it, and keeps the libraries that are another room's out."""

import re
from pathlib import Path

import pytest

SOURCES = Path(__file__).parents[2] / "src"
ROOMS = ["ir", "gpu", "kernels", "passes", "ops", "runtime", "provider"]
LIBRARY_OWNERS = {"onnxruntime": "provider", "vulkan/": "gpu", "vk_mem_alloc": "gpu", "glslang/": "gpu"}
INCLUDE = re.compile(r'^\s*#\s*include\s*([<"])([^>"]+)', re.MULTILINE)


def forbidden_includes(room, text):
    def allowed(delimiter, path):
        if any(library in path for library in LIBRARY_OWNERS):
            return all(owner == room for library, owner in LIBRARY_OWNERS.items() if library in path)
        folder = path.split("/")[0]
        if delimiter == "<" and folder not in ROOMS:
            return True
        return folder in ROOMS[: ROOMS.index(room) + 1] and ".." not in path

    return [path for delimiter, path in INCLUDE.findall(text) if not allowed(delimiter, path)]


def test_every_folder_is_a_room():
    assert sorted(path.name for path in SOURCES.iterdir()) == sorted(ROOMS)


@pytest.mark.parametrize("room", ROOMS)
def test_room_includes_only_what_it_may(room):
    files = [path for path in (SOURCES / room).rglob("*") if path.suffix in (".cc", ".h")]
    assert files
    assert [(file.name, path) for file in files for path in forbidden_includes(room, file.read_text())] == []


@pytest.mark.parametrize(
    "include",
    ['"ops/node.h"', "<ops/node.h>", '"ir/../ops/node.h"', '"node.h"', "<vulkan/vulkan.h>", "<onnxruntime_c_api.h>"],
)
def test_the_rule_catches(include):
    text = f'#include <vector>\n#include "ir/error.h"\n#include "passes/fuse.h"\n#include {include}\n'
    assert forbidden_includes("passes", text) == [include[1:-1]]


def test_no_macro_hides_a_function_of_the_prelude():
    """The compiler says nothing of it, and the prelude's own macros would then call the macro."""
    shaders = {path.name: path.read_text() for path in SOURCES.rglob("*") if path.suffix in (".glsl", ".comp")}
    prelude = shaders["prelude.glsl"]
    prelude += "".join(shaders[name] for _, name in INCLUDE.findall(prelude))
    functions = set(re.findall(r"^ *\w+ (\w+)\(.*\) \{", prelude, re.MULTILINE))
    assert {"quotient", "op_less", "load_128"} <= functions
    assert functions & set(re.findall(r"#define (\w+)", "".join(shaders.values()))) == set()
