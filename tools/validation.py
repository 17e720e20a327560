"""Collects the messages of the Vulkan validation layers, from this process or its children."""

import fcntl
import os
import select
import tempfile
import threading
from pathlib import Path

_PIPE_BYTES = 1 << 20


class ValidationLog:
    """A named pipe, because the layers truncate an ordinary file whenever an instance is created."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="vulkan-validation-")
        self._path = Path(self._folder.name, "log")
        os.mkfifo(self._path)
        # Also open for writing, so that the pipe never reports its end.
        self._pipe = os.open(self._path, os.O_RDWR | os.O_NONBLOCK)
        # A writer may hold the interpreter's lock, and the pipe cannot be drained until it lets go.
        fcntl.fcntl(self._pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._text = bytearray()
        self._lock = threading.Lock()
        threading.Thread(target=self._keep_draining, daemon=True).start()

    def variables(self) -> dict[str, str]:
        """The environment that turns the layers on and points them at this log."""
        settings = {
            "DEBUG_ACTION": "VK_DBG_LAYER_ACTION_LOG_MSG",
            "LOG_FILENAME": str(self._path),
            "REPORT_FLAGS": "error,warn",
            "VALIDATE_SYNC": "true",
            "DUPLICATE_MESSAGE_LIMIT": "100",
        }
        variables = {f"VK_KHRONOS_VALIDATION_{name}": value for name, value in settings.items()}
        return {"VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation", **variables}

    def take(self) -> str:
        """The messages since the last call."""
        with self._lock:
            self._drain()
            text, self._text = self._text, bytearray()
        return text.decode(errors="replace").strip()

    def _drain(self) -> None:
        while select.select([self._pipe], [], [], 0)[0]:
            self._text += os.read(self._pipe, _PIPE_BYTES)

    def _keep_draining(self) -> None:
        while select.select([self._pipe], [], []):
            with self._lock:
                self._drain()
