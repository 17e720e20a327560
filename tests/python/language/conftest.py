import functools

import pytest

from tiny_llama import write_folder


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Gives a builder target's folder."""
    return functools.cache(lambda target: write_folder(tmp_path_factory.mktemp(target), target))
