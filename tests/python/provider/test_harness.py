"""The harness itself: it must notice wrong results, and have a reference for float16."""

import numpy as np
import pytest

from harness import Const, Graph, assert_close, assert_matches_cpu, normal, reference


def test_one_node_with_a_constant():
    assert_matches_cpu("Add", normal((2, 3)), Const(normal(3)), dynamic=True)


def test_wrong_result_is_noticed():
    x = normal(4)
    with pytest.raises(AssertionError, match="run 0, output 0"):
        assert_matches_cpu("Neg", x, expect=[x])


@pytest.mark.parametrize(
    ("got", "want"),
    [
        (np.int64(2**60), np.int64(2**60 + 1)),
        (np.float32(1), np.float64(1)),
        (np.ones(1), np.ones((1, 1))),
        (np.float32("nan"), np.float32(0)),
        (np.float32(1.001), np.float32(1)),
    ],
)
def test_differences_are_noticed(got, want):
    with pytest.raises(AssertionError):
        assert_close(got, want)


def test_float16_reference():
    x = normal((2, 3), np.float16)
    graph = Graph({"x": x})
    ((got,),) = reference(graph.model(graph.op("Softplus", "x")), graph.feeds)
    assert_close(got, np.logaddexp(0, x.astype(np.float32)).astype(np.float16))
