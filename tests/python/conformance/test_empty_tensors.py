"""Zero-size tensors through every standard operator: ONNX's node tests, with one axis emptied for one run."""

import contextlib
import warnings

import numpy as np
import pytest
from node_cases import load_case
from node_variants import cases_by_operator, with_free_extents
from onnx.reference import ReferenceEvaluator

from harness import PROVIDER_ERRORS, Session, assert_close

CASES_TRIED = 6
# ONNX's reference fails on these, whose empty feed is a valid batch of zero.
BATCHED = {"Col2Im", "ConvTranspose", "DynamicQuantizeLinear", "GlobalAveragePool", "GridSample", "GroupNormalization"}


def emptied(feed):
    """The feed with no leading elements: in all inputs that are as long as the first, or in only the first few."""
    arrays = [name for name, x in feed.items() if x.ndim]
    alike = [name for name in arrays if len(feed[name]) == len(feed[arrays[0]])]
    if arrays == ["theta", "size"]:  # AffineGrid is told its batch twice.
        feed = feed | {"size": np.int64([0, *feed["size"][1:]])}
    for count in range(len(alike), 0, -1):
        yield feed | {name: feed[name][:0] for name in alike[:count]}


def empty_run(operator):
    """A test, its model, an empty feed, and the outputs if ONNX's reference has any for that feed.

    The CPU provider is no oracle here, as it crashes on some of these.
    """
    for name in cases_by_operator()[operator][:CASES_TRIED]:
        case = load_case(name)
        model = with_free_extents(case.model)
        for feed in emptied(case.feed):
            with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
                return case, model, feed, ReferenceEvaluator(model).run(None, feed)
    return case, model, next(emptied(case.feed)), None


@pytest.mark.parametrize("operator", sorted(cases_by_operator()))
def test_empty_on_one_run_and_not_on_the_next(operator):
    case, model, feed, wanted = empty_run(operator)
    session = Session(model, optimize=False)
    for _ in range(2):
        if wanted is not None:
            for got, want in zip(session.run(None, feed), wanted, strict=True):
                assert_close(got, want)
        elif operator in BATCHED:
            assert_close(session.run(None, feed)[0], case.outputs[0][:0])
        else:
            # The feed may be invalid, as when it empties a weight. An error must leave the session sound.
            with contextlib.suppress(*PROVIDER_ERRORS):
                session.run(None, feed)
        case.check(session.run(None, case.feed))
