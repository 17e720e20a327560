"""A peer in a process of its own, which gets ready beside others, is timed alone, and may crash or hang."""

import dataclasses
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from onnxruntime_ep_vulkan._measure import measure, time_call

Run = Callable[[], NDArray[Any]]
Prepare = Callable[[], tuple[Run, str]]
"""Gives the function to time and a remark on it. It is pickled."""

_SLOW_MS = 1000
_LONGEST_REASON = 200


@dataclasses.dataclass(frozen=True)
class Outcome:
    output: NDArray[Any] | None = None
    ms: float | None = None
    """None if the peer does not run, and the remark then says why."""
    remark: str = ""


def median_ms(run: Callable[[], object], seconds: float) -> float:
    """Of a function that is warm. One that takes over a second is timed once, and one that is slow three times."""
    first = time_call(run)
    if first > _SLOW_MS:
        return first
    if first > seconds * 1e3 / 3:
        return statistics.median([first, time_call(run), time_call(run)])
    return measure(run, seconds).median_ms


class PeerProcess:
    """Starts at once, and has `limit` seconds to get ready and as many to be timed."""

    def __init__(self, prepare: Prepare, limit: float) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(prepare, theirs))
        self._process.start()
        theirs.close()
        self._limit, self._started = limit, time.monotonic()
        self._first: Outcome | None = None

    def wait(self) -> Outcome:
        """The first run. From then on the process is idle or gone."""
        if self._first is None:
            self._first = self._receive(self._started + self._limit - time.monotonic())
        return self._first

    def finish(self, seconds: float) -> Outcome:
        """The median time, and the output of a run after those."""
        outcome = self.wait()
        if outcome.ms is not None:
            try:
                self._pipe.send(seconds)
            except BrokenPipeError:
                return self._failed("ended while it was idle")
            outcome = self._receive(self._limit + seconds)
        self.close()
        return outcome

    def close(self) -> None:
        self._process.kill()
        self._process.join()

    def _receive(self, seconds: float) -> Outcome:
        try:
            if not self._pipe.poll(max(seconds, 0)):
                return self._failed(f"no result in {self._limit:.0f} s")
            outcome: Outcome = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join(self._limit)
            return self._failed(f"crashed with status {self._process.exitcode}")
        return self._failed(outcome.remark) if outcome.ms is None else outcome

    def _failed(self, reason: str) -> Outcome:
        self.close()
        return Outcome(remark=reason)


def _serve(prepare: Prepare, pipe: Any) -> None:
    os.dup2(2, 1)  # The parent's stdout is for its tables.
    try:
        run, remark = prepare()
        pipe.send(Outcome(ms=time_call(run)))
        seconds = pipe.recv()
        outputs: list[NDArray[Any]] = []

        def keep_output() -> None:
            outputs[:] = [run()]

        ms = median_ms(keep_output, seconds)
        pipe.send(Outcome(outputs[0], ms, remark))
    except EOFError:
        pass
    except Exception as error:
        text = " ".join(f"{type(error).__name__}: {error}".split())
        half = _LONGEST_REASON // 2
        pipe.send(Outcome(remark=text if len(text) <= _LONGEST_REASON else f"{text[:half]} ... {text[-half:]}"))
