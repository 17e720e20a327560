"""ONNX's own node tests, with CPU fallback off. Select an operator's with `-k test_reduce_sum`."""

import json
import tomllib
from pathlib import Path

import pytest
from node_cases import case_names, load_case

from harness import PROVIDER_ERRORS, Session

EXCEPTIONS = tomllib.loads(Path(__file__).with_name("node_exceptions.toml").read_text())


@pytest.mark.parametrize("name", case_names())
def test_node(name, tmp_path):
    case = load_case(name)
    report = tmp_path / "report.json"
    try:
        session = Session(case.model, {"report_path": report})
    except PROVIDER_ERRORS:
        reasons = {f"{node['op']}: {node['reason']}" for node in json.loads(report.read_text())["declined"]}
        if not reasons:
            raise
        if name not in EXCEPTIONS:
            pytest.fail(f"declined: {'; '.join(sorted(reasons))}", pytrace=False)
        case.check(Session(case.model, fallback=True).run(None, case.feed))
        pytest.xfail(EXCEPTIONS[name])
    case.check(session.run(None, case.feed))
    assert name not in EXCEPTIONS, "it passes, so remove it from node_exceptions.toml"


def test_the_selection_is_large_and_the_exceptions_are_few():
    assert len(case_names()) > 1300
    assert len([name for name in case_names() if name in EXCEPTIONS]) <= len(case_names()) // 100
