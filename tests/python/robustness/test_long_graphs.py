"""Nothing recurses as deep as the graph: long ones are loaded, run and closed on a small stack."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks import planning
from harness import assert_model_matches_cpu, normal


@pytest.mark.parametrize(
    ("name", "nodes"), [("elementwise", 6000), ("transposes", 6000), ("sizes", 3000), ("convolutions", 210)]
)
def test_long_graph(name, nodes):
    model = planning.build(planning.GRAPHS[name], nodes)
    feed = {"x": normal(planning.SHAPE)}

    def run():
        session = assert_model_matches_cpu(model, feed, feed, optimize=False)
        compiles = session.counts()["compiles"]
        session.run(None, feed)
        assert session.counts()["compiles"] == compiles

    usual = threading.stack_size(512 << 10)
    try:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(run).result()
    finally:
        threading.stack_size(usual)
