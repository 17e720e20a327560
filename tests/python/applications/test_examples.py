"""The examples that need no large download, run as scripts."""

import pytest
from PIL import Image

from applications.pages import page
from applications.scripts import run_example


def test_identify_files():
    assert run_example("identify_files", __file__)[-1] == f"{__file__}: Python source"


@pytest.mark.slow
def test_read_text(tmp_path):
    Image.fromarray(page(["Total due"], (160, 64))).save(tmp_path / "page.png")
    assert run_example("read_text", tmp_path / "page.png", "--side", "64")[-1] == "Total due"


@pytest.mark.downloads
def test_rank_sentences():
    printed = run_example("rank_sentences", "cat", "tax", "kitten")
    assert [line.split()[1] for line in printed if line.startswith("  ")] == ["kitten", "tax"]
    assert float(printed[-1].split()[1]) < 1e-4
