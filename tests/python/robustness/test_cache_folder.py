"""No state of the cache folder changes a result or fails a run."""

import os

import pytest

from harness import Graph, normal


def run_with(folder):
    """On a device that is opened anew, and so has no pipelines in memory. The fault never comes."""
    graph = Graph({"x": normal((3, 5))})
    graph.assert_matches_cpu(graph.op("Exp", "x"), options={"cache_dir": folder, "debug": "fault=loss:1000"})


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


def test_read_only_folder(tmp_path):
    tmp_path.chmod(0o555)
    if os.access(tmp_path, os.W_OK):
        pytest.skip("this user can write to any folder")
    run_with(tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_file_in_place_of_the_folder(tmp_path):
    (tmp_path / "cache").write_text("mine")
    run_with(tmp_path / "cache")
    assert (tmp_path / "cache").read_text() == "mine"
