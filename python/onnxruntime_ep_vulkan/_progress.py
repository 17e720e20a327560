"""A line on a terminal that says what is taking so long."""

import shutil
import sys
import threading
import time
from types import TracebackType
from typing import Self

_PATIENCE_SECONDS = 1.0
_INTERVAL_SECONDS = 0.25


class Progress:
    """Shows its text and the seconds so far, once those are more than one. Anything but a terminal gets nothing."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._show, daemon=True)

    def __enter__(self) -> Self:
        if sys.stderr is not None and sys.stderr.isatty():
            self._thread.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.end()

    def end(self) -> None:
        """Clears the line."""
        self._ended.set()
        if self._thread.is_alive():
            self._thread.join()

    def _show(self) -> None:
        start, width = time.monotonic(), 0
        while not self._ended.wait(_INTERVAL_SECONDS if width else _PATIENCE_SECONDS):
            # A line that wraps could not be overwritten.
            line = f"{self.text} ({time.monotonic() - start:.0f} s)".ljust(width)[
                : shutil.get_terminal_size().columns - 1
            ]
            print(f"{line}\r", end="", file=sys.stderr, flush=True)
            width = len(line)
        if width:
            print(f"{' ' * width}\r", end="", file=sys.stderr, flush=True)
