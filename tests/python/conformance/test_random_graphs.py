"""Random small graphs against the CPU provider. `--seeds 0:5000` runs others, and run_random_graphs.py very many."""

from random_check import check_seed
from run_random_graphs import ranges_of


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(*map(int, metafunc.config.getoption("--seeds").split(":"))))


def test_random_graph(seed, pytestconfig):
    # Canaries change where tensors lie, so half of a sample goes without them, and a single seed runs both ways.
    alone = pytestconfig.getoption("--seeds") == f"{seed}:{seed + 1}"
    for debug in ("canaries", "") if alone else ("canaries" if seed % 2 else "",):
        check_seed(seed, debug, show=True)


def test_seeds_are_listed_as_ranges():
    assert ranges_of({7, 0, 1, 2, 9, 10}) == "0:3,7:8,9:11"
