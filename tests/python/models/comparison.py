"""Holds a whole model on the provider, with fallback off, against its float32 file on the CPU provider."""

import json

from benchmarks.checks import PRECISIONS, checked_error, cpu_session
from benchmarks.networks import cast
from onnxruntime_ep_vulkan._measure import open_session


def assert_model_matches_cpu(model, reference, all_feeds, precision_name, folder, **options):
    """Runs each of the feeds on one session, and returns the report after each."""
    precision = PRECISIONS[precision_name]
    report_path = folder / "report.json"
    options = {**precision.options, **options, "report_path": report_path, "debug": "check_barriers,poison"}
    session, oracle = open_session(model, options, cpu_fallback=False), cpu_session(reference)
    reports = []
    for feeds in all_feeds:
        actual = session.run(None, cast(feeds, precision.file_dtype))[0]
        checked_error(actual, oracle.run(None, feeds)[0], precision.tolerance)
        reports.append(json.loads(report_path.read_text()))
        assert reports[-1]["declined"] == []
        assert len(reports[-1]["subgraphs"]) == 1
    return reports


def attention_dispatches(report):
    return sum(each["kernel"].startswith("attention.") for each in report["subgraphs"][0]["dispatches"])
