"""Times a token of examples/transcribe.py beside the CPU provider, on random weights."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import onnxruntime_ep_vulkan as vulkan
from benchmarks.applications import whisper
from benchmarks.applications.case import normal
from benchmarks.checks import cpu_session
from examples.transcribe import decode
from onnxruntime_ep_vulkan._measure import open_session

PROMPT, TOKENS, ROUNDS = [1, 2, 3, 4], 64, 5


def decode_on_cpu(first: Any, cached: Any, states: Any) -> Iterator[int]:
    feeds = {"input_ids": np.array([PROMPT]), "encoder_hidden_states": states}
    for session in itertools.chain([first], itertools.repeat(cached)):
        names = [each.name.replace("present", "past_key_values") for each in session.get_outputs()]
        feeds |= zip(
            names, session.run(None, {each.name: feeds[each.name] for each in session.get_inputs()}), strict=True
        )
        feeds["input_ids"] = feeds["logits"][:, -1:].argmax(-1)
        yield feeds["input_ids"].item()


def measure(start: Callable[[], Iterator[int]]) -> tuple[list[int], list[float]]:
    """The tokens, and each round's milliseconds a token, with the prompt's step."""
    times = []
    for _ in range(ROUNDS):
        began = time.perf_counter()
        tokens = list(itertools.islice(start(), TOKENS))
        times.append((time.perf_counter() - began) * 1e3 / TOKENS)
    return tokens, times


def main() -> None:
    models = [whisper.decoder(False, cached=cached) for cached in (False, True)]
    states = normal(1, whisper.FRAMES, whisper.HEADS * whisper.HEAD_SIZE)
    first, cached = (open_session(model, {}, cpu_fallback=False) for model in models)
    got, ours = measure(lambda: decode(first, cached, vulkan.to_device(states), PROMPT))
    first, cached = map(cpu_session, models)
    want, theirs = measure(lambda: decode_on_cpu(first, cached, states))
    if got != want:
        raise SystemExit(f"the tokens differ: {got} and the CPU provider's {want}")
    ours_ms, cpu_ms = statistics.median(ours), statistics.median(theirs)
    print(
        f"{ours_ms:.3f} ms a token ({ours[0]:.3f} in the first round), CPU {cpu_ms:.3f}: {cpu_ms / ours_ms:.1f} times"
    )


if __name__ == "__main__":
    main()
