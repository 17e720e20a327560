import numpy as np
import pytest

from harness import Graph, device, normal


@pytest.fixture(scope="session")
def attention_tier(pytestconfig):
    """That of float16 attention. A GPU may have matrices that do not suit it, but plain lavapipe's must be used."""
    weakened = pytestconfig.getoption("--mask") or pytestconfig.getoption("--lanes")
    if not device().matrices:
        return "portable"
    if device().type == "software" and not weakened:
        return "staged"
    graph = Graph({name: normal((1, 2, 70, 32), np.float16) for name in "qkv"}, opset=23)
    return graph.assert_matches_cpu(graph.op("Attention", *"qkv")).kernels()[0].split("/")[0].split(".")[1]
