"""Times candidates on this device, and stores what sessions should use."""

import collections
import ctypes
import dataclasses
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ._candidates import FeedSource, Launch, try_candidate
from ._library import native_library

# Long enough for a GPU to raise its clocks.
_SECONDS_EACH = 0.15
# A candidate must be quicker than the usual one by more than noise.
_LEAST_GAIN = 0.03
# Rows, depth and columns of layers of transformers and convolutional networks, at batch 1 and at a large one.
_PRODUCTS = [
    *[(128, 768, 768), (128, 3072, 768), (197, 768, 3072), (49, 4608, 512), (784, 1152, 128), (3136, 64, 256)],
    *[(4096, 768, 3072), (4096, 3072, 768), (6272, 2304, 256), (100352, 64, 256), (50176, 576, 64)],
]
_MOST_SECONDS_OF_RUN = 0.05


@dataclasses.dataclass
class Survey:
    """A model whose candidates are being timed."""

    model: Path | bytes
    feeds: FeedSource
    options: Mapping[str, str]
    family: str = ""
    """The start of the names of the candidates that matter."""
    launches: list[Launch] = dataclasses.field(default_factory=list)
    usual: dict[str, str] = dataclasses.field(default_factory=dict)
    """The candidate of each problem when none is forced."""

    def start(self) -> list[str]:
        """Times the usual candidates, and returns all that are of their families, the most used first."""
        self.launches = try_candidate(self.model, self.options, self.feeds, seconds=_SECONDS_EACH).launches
        if self.launches and not any(each.time_us for each in self.launches):
            raise RuntimeError("the device has no clock with which to time kernels")
        self.usual = {each.problem: each.candidate for each in self.launches}
        at_stake: collections.Counter[str] = collections.Counter()
        for each in self.launches:
            at_stake.update(
                {name: round(each.time_us) + 1 for name in each.candidates if _may_rival(name, each.candidate)}
            )
        return [name for name, _ in at_stake.most_common() if name.startswith(self.family)]

    def time(self, candidate: str) -> None:
        trial = try_candidate(self.model, self.options, self.feeds, candidate, _SECONDS_EACH)
        self.launches += [each for each in trial.launches if each.candidate == candidate and each.time_us > 0]

    def times(self) -> dict[str, dict[str, Launch]]:
        """The quickest launch of each problem and candidate."""
        found: dict[str, dict[str, Launch]] = collections.defaultdict(dict)
        for each in sorted(self.launches, key=lambda launch: -launch.time_us):
            found[each.problem][each.candidate] = each
        return found

    def choices(self) -> dict[str, str]:
        chosen = {}
        for problem, launches in self.times().items():
            if usual := launches.get(self.usual.get(problem, "")):
                best = min(launches.values(), key=lambda each: each.time_us)
                chosen[problem] = (best if best.time_us < usual.time_us * (1 - _LEAST_GAIN) else usual).candidate
        return chosen


def _may_rival(name: str, usual: str) -> bool:
    """A product on matrices has nothing to fear from one without, and no product from a reduction."""
    (family, _, tier), (usual_family, _, usual_tier) = (each.partition("/")[0].partition(".") for each in (name, usual))
    if {family, usual_family} == {"gemm", "gemv"}:
        return name.startswith("gemv.rows") or usual.startswith("gemv.rows")
    return family == usual_family and (tier in ("direct", "staged") or usual_tier not in ("direct", "staged"))


def standard_survey(dtype: Any, options: Mapping[str, str]) -> Survey:
    """Of as many of the standard products as this device runs in a moment."""
    from ._layers import Layers

    def survey(products: Iterable[tuple[int, int, int]]) -> Survey:
        layers = Layers(dtype)
        for rows, depth, columns in products:
            # Only a few elements come and go, as moving more would take far longer than the product.
            x = layers("Add", layers.input(rows, 1), layers.input(1, depth))
            layers("ReduceMax", layers.linear(x, depth, columns), [0])
        return Survey(layers.serialize(), layers.feeds, options, "gemm")

    ordered = sorted(_PRODUCTS, key=np.prod)
    (probe := survey(ordered[:2])).start()
    products = [each for each in probe.launches if each.cost]
    flops_per_second = sum(each.flops for each in products) / sum(each.time_us for each in products) * 1e6
    seconds = np.cumsum([2 * np.prod(sizes, dtype=float) / flops_per_second for sizes in ordered])
    return survey(ordered[: max(int(np.sum(seconds <= _MOST_SECONDS_OF_RUN)), 2)])


def store(
    options: Mapping[str, str], launches: Iterable[Launch], choices: Mapping[str, str], *, forget: bool = False
) -> dict[str, Any]:
    """Fits the tuning to the launches, and adds the choices to those that were stored."""
    measurements = [
        {"problem": each.problem, "cost": each.cost, "time_us": each.time_us}
        for each in launches
        if each.cost and not each.spills
    ]
    request = {"options": dict(options), "measurements": measurements, "choices": dict(choices), "forget": forget}
    tune = ctypes.CDLL(str(native_library("ort_vulkan_devices"))).ort_vulkan_tune_json
    tune.restype = ctypes.c_char_p
    reply: dict[str, Any] = json.loads(tune(json.dumps(request).encode()))
    if "error" in reply:
        raise RuntimeError(reply["error"])
    return reply
