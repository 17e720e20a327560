"""The manual's code runs, and its links lead somewhere."""

import re
import shlex

import numpy as np
import pytest

from onnxruntime_ep_vulkan._cli import main
from tools import commands
from tools.project import ROOT

README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def run_python(page):
    """Runs a page's blocks in turn, and returns their variables."""
    variables = {}
    for block in blocks(page, "python"):
        exec(block, variables)
    return variables


def shell_lines(page, program):
    lines = (shlex.split(line, comments=True) for block in blocks(page, "sh") for line in block.splitlines())
    found = [words[1:] for words in lines if words[:1] == [program]]
    assert found
    return found


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_readme_runs_a_model(model):
    variables = run_python(README)
    assert variables["session"].get_providers()[0] == "VulkanExecutionProvider"
    np.testing.assert_allclose(variables["outputs"][0], model(variables["x"]), rtol=1e-4, atol=1e-5)


def test_readme_commands_succeed(model):
    for arguments in shell_lines(README, "ort-vulkan"):
        assert main(arguments) == 0


def test_readme_names_real_dev_commands():
    assert {arguments[0] for arguments in shell_lines(README, "./dev")} <= vars(commands.Commands).keys()


@pytest.mark.parametrize("page", ["options", "compiled-models"])
def test_page_opens_a_session(model, page):
    x = np.ones((2, 4), np.float32)
    (y,) = run_python(ROOT / f"docs/{page}.md")["session"].run(None, {"x": x})
    np.testing.assert_allclose(y, model(x), rtol=4e-3, atol=4e-3)


def test_page_keeps_tensors_on_the_device(model):
    variables = run_python(ROOT / "docs/gpu-memory.md")
    np.testing.assert_allclose(variables["y"].numpy(), model(variables["x"].numpy()), rtol=4e-3, atol=4e-3)


def test_readme_lists_every_page():
    assert {ROOT / path for path in re.findall(r"\| \[.*?\]\((docs/.*?)\)", README.read_text())} == set(PAGES[1:])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
