"""Narrow versions of the upscaler and the UNet, in float16. The benchmarks check them at their full size."""

import pytest

from applications.checked import CheckedSession
from benchmarks.applications import generative
from benchmarks.networks import cast, images


@pytest.mark.parametrize(
    ("model", "feeds"),
    [
        (lambda: generative.upscaler("float16", blocks=1, width=16), lambda size: images(1, size)),
        (lambda: generative.unet((32, 64)), generative.unet_feeds),
    ],
    ids=["upscaler", "unet"],
)
def test_two_sizes_share_a_program(model, feeds):
    session = CheckedSession(model(), tolerance=1e-2)
    for size in (8, 12):
        session.run(None, cast(feeds(size), "float16"))
    assert session.counts()["compiles"] == 1
