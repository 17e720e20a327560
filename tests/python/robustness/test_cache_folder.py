"""No state of the cache folder changes a result or fails a run."""

import os
import signal
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from robustness_models import run_fresh

from harness import Graph, Session, assert_close, normal

if sys.platform != "win32":
    import resource

limits_a_process = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX's users and file size limit")


def run_with(folder, before_run=lambda: None):
    """On a device that is opened anew, and so has no pipelines in memory. The fault never comes."""
    graph, x = Graph(), normal((3, 5))
    model = graph.model(graph.op("Exp", graph.input("x", np.float32, ["n", 5])))
    session = Session(model, {"cache_dir": folder, "debug": "fault=loss:1000", "report_path": ""})
    before_run()  # The shader is built by the run.
    assert_close(session.run(None, {"x": x})[0], np.exp(x))


@pytest.fixture
def entry(tmp_path):
    folder = tmp_path / "mémoire cache 缓存"
    run_with(folder)
    (path,) = folder.iterdir()
    return path


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[: len(data) // 2], lambda data: data[:99] + bytes(64) + data[163:]],
    ids=["truncated", "overwritten"],
)
def test_damaged_entry_is_replaced(entry, damage):
    damaged = damage(entry.read_bytes())
    entry.write_bytes(damaged)
    run_with(entry.parent)
    assert entry.read_bytes() != damaged


def test_entry_that_cannot_be_replaced_leaves_no_litter(entry):
    entry.unlink()
    (entry / "in the way").mkdir(parents=True)
    run_with(entry.parent)
    assert list(entry.parent.iterdir()) == [entry]


def run_in_child(folder, restriction):
    script = f"vulkan.register(); import test_cache_folder as t; t.run_with({str(folder)!r}, t.{restriction.__name__})"
    return run_fresh(script, MESA_SHADER_CACHE_DISABLE="true", __GL_SHADER_DISK_CACHE="0")


def drop_privileges():
    """The superuser can write to any folder. Python then reads no more of its own files, as it may not reach them."""
    assert_close(1.0, 1.0)
    if os.geteuid() == 0:
        os.seteuid(65534)


def fill_disk():
    """Writes fail past this size. Python ignores the signal that comes with that."""
    # A software driver keeps its memory in a file, so the blocks are taken first.
    graph = Graph({"x": normal(3)})
    graph.assert_matches_cpu(graph.op("Neg", "x"), options={"debug": "keep_blocks"})
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))


def die_while_writing():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    fill_disk()


@limits_a_process
def test_read_only_folder(entry):
    # Not under tmp_path, which no other user may enter.
    with tempfile.TemporaryDirectory() as name:
        Path(name, entry.name).write_bytes(b"damaged")
        Path(name).chmod(0o555)
        result = run_in_child(name, drop_privileges)
        assert result.returncode == 0, result.stderr
        assert [path.read_bytes() for path in Path(name).iterdir()] == [b"damaged"]


@limits_a_process
def test_full_disk(tmp_path):
    result = run_in_child(tmp_path / "cache", fill_disk)
    assert result.returncode == 0, result.stderr
    assert list((tmp_path / "cache").iterdir()) == []


@limits_a_process
def test_folder_shared_with_a_process_that_was_killed(tmp_path, entry):
    folder = tmp_path / "shared"
    assert run_in_child(folder, die_while_writing).returncode == -signal.SIGXFSZ
    (torn,) = folder.iterdir()
    assert torn.stat().st_size == 1000
    run_with(folder)
    assert set(folder.iterdir()) == {torn, folder / entry.name}


def test_file_in_place_of_the_folder(tmp_path):
    (tmp_path / "cache").write_text("mine")
    run_with(tmp_path / "cache")
    assert (tmp_path / "cache").read_text() == "mine"
