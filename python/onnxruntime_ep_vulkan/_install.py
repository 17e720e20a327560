"""Runs a program's sessions on Vulkan without a change to the program."""

import contextlib
import functools
import inspect
import multiprocessing.spawn
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from . import _devices
from ._library import VENDOR_ID, get_ep_name
from ._provider import OptionValue, part_options, provider
from ._redirection import CPU, listed, options_for, read_request
from ._registration import import_runtime

_RECORD_PLACEMENT = "session.record_ep_graph_assignment_info"
_DEVICE_NAMES = {"dml": "", "gpu": "CUDAExecutionProvider", "cuda": "CUDAExecutionProvider"}
_DEVICE_CHOICES = ("device_id", "performance_preference", "device_filter")
_ASK_FOR_PROBLEM = (
    "import sys; sys.path.insert(0, sys.argv[1]); from onnxruntime_ep_vulkan._devices import listing; "
    "sys.stdout.buffer.write(b'\\0%b\\0' % listing().problem.encode())"
)

_lock = threading.RLock()
_installations: list["_Installation"] = []  # At most one.


def install(*, all_sessions: bool = False, **options: OptionValue | None) -> None:
    """From now on, sessions that ask for DirectML, for a GPU provider that is not there, or for none, run on Vulkan.

    With `all_sessions`, so do those that ask for the CPU alone. `options` are those of `provider()`, and override the
    program's. Processes that `multiprocessing` starts are covered too. A second call replaces the first.
    """
    with _lock:
        uninstall()
        given = {key.strip().lower(): value for key, value in options.items() if value is not None}
        _installations.append(_Installation(given, all_sessions=all_sessions))


def uninstall() -> None:
    """Undoes `install()` for later sessions."""
    with _lock:
        while _installations:
            _installations.pop().patches.close()


def _say(text: str) -> None:
    if sys.stderr is not None:
        print(f"ort-vulkan: {text}\n", end="", file=sys.stderr, flush=True)  # One write, as workers share the stream.


class _Installation:
    def __init__(self, options: dict[str, OptionValue], *, all_sessions: bool) -> None:
        self._ort = ort = import_runtime()
        self._options, self._all_sessions = options, all_sessions
        self._present: Callable[[], list[str]] = ort.get_available_providers
        self._problem: str | None = None
        self._has_complained = False
        self._sessions = 0
        self.patches = contextlib.ExitStack()
        self._wrap(ort, "get_available_providers", self._get_available_providers)
        self._wrap(ort.InferenceSession, "__init__", self._open)
        self._wrap(ort.InferenceSession.__base__, "set_providers", self._set_providers)
        self._wrap(ort.OrtDevice, "make", self._make_device)
        for method in ("bind_input", "bind_output"):
            if "make" not in getattr(ort.IOBinding, method).__code__.co_names:
                self._wrap(ort.IOBinding, method, self._bind)
        self._wrap(multiprocessing.spawn, "get_preparation_data", self._prepare_child)

    def __reduce__(self) -> tuple[Any, ...]:
        """A child that unpickles it installs it."""
        return functools.partial(install, all_sessions=self._all_sessions, **self._options), ()

    def _wrap(self, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
        """The wrapper takes the original before the arguments."""
        original, stored = getattr(owner, name), vars(owner)[name]

        @functools.wraps(original)
        def wrapped(*arguments: Any, **keywords: Any) -> Any:
            # A program may have kept the function from before uninstall().
            if self not in _installations:
                return original(*arguments, **keywords)
            return wrapper(original, *arguments, **keywords)

        setattr(owner, name, staticmethod(wrapped) if isinstance(stored, staticmethod) else wrapped)
        self.patches.callback(setattr, owner, name, stored)

    def _has_gpu(self, *, will_use: bool) -> bool:
        """Says once why not. Starting Vulkan rules out forking, so a mere question goes to another process."""
        with _lock:
            if _devices.forked_after_start():
                self._problem = (
                    "this process was forked after its parent had used the GPU; spawn it, or fork it earlier"
                )
            elif will_use or _devices.has_started() or getattr(sys, "frozen", False):
                self._problem = _devices.listing().problem
            elif self._problem is None:
                command = [sys.executable, "-I", "-c", _ASK_FOR_PROBLEM, str(Path(__file__).parent.parent)]
                asked = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
                answer = asked.stdout.split(b"\0")[1:]  # Drivers and layers may print around it.
                self._problem = (
                    answer[0].decode() if answer else f"listing the devices failed with status {asked.returncode}"
                )
            if self._problem and not self._has_complained:
                self._has_complained = True
                _say(f"the program runs as it would without Vulkan: {self._problem}")
            return not self._problem

    def _get_available_providers(self, original: Callable[[], list[str]]) -> list[str]:
        return listed(original()) if self._has_gpu(will_use=False) else original()

    def _open(
        self,
        original: Any,
        session: Any,
        path_or_bytes: Any,
        sess_options: Any = None,
        providers: Any = None,
        provider_options: Any = None,
        **keywords: Any,
    ) -> None:
        settings = self._ort.SessionOptions() if sess_options is None else sess_options
        with self._placing(session, path_or_bytes, settings, providers, provider_options) as arguments:
            original(session, path_or_bytes, settings, *arguments, **keywords)

    def _set_providers(self, original: Any, session: Any, providers: Any = None, provider_options: Any = None) -> None:
        model, settings = session._model_path or session._model_bytes, session._sess_options_initial
        if settings is None:
            settings = session._sess_options_initial = self._ort.SessionOptions()
        with self._placing(session, model, settings, providers, provider_options) as arguments:
            original(session, *arguments)

    @contextlib.contextmanager
    def _placing(
        self, session: Any, model: Any, settings: Any, providers: Any, provider_options: Any
    ) -> Iterator[tuple[Any, Any]]:
        """Gives the providers and their options with which to create the session, and then says where it runs."""
        request = read_request(providers, provider_options)
        name = repr(Path(model).name) if isinstance(model, str | os.PathLike) else "a model in memory"
        is_open = request is not None and bool(request or not settings.has_providers())
        carried = options_for(request or {}, self._present(), all_sessions=self._all_sessions) if is_open else None
        if carried is None or not self._has_gpu(will_use=True):
            yield providers, provider_options
            if self._has_gpu(will_use=False):
                first = session.get_providers()[0]
                _say(f"{name} stays on {first}, as the program asks{' (see --all)' * (first == CPU)}")
            return

        vulkan, options = provider(**self._merged(carried))
        with _lock:
            self._sessions += 1
            options = part_options(options, str(self._sessions)) if self._sessions > 1 else options
        if _entry(settings, _RECORD_PLACEMENT) is None:
            settings.add_session_config_entry(_RECORD_PLACEMENT, "1")
        with self._saving_apart(model, settings):
            yield [(vulkan, options), *[CPU] * (_entry(settings, "session.disable_cpu_ep_fallback") != "1")], None
        _say(f"{name} {_describe(session, options, settings)}")

    def _merged(self, carried: dict[str, Any]) -> dict[str, Any]:
        """Any choice of a device that was installed replaces all of the program's."""
        if self._options.keys() & _DEVICE_CHOICES:
            carried = {key: value for key, value in carried.items() if key not in _DEVICE_CHOICES}
        return carried | self._options

    @contextlib.contextmanager
    def _saving_apart(self, model: Any, settings: Any) -> Iterator[None]:
        """The runtime cannot save a session of ours, so one on the CPU saves what suits any provider."""
        if not (path := settings.optimized_model_filepath):
            yield
            return
        level, levels = settings.graph_optimization_level, self._ort.GraphOptimizationLevel
        try:
            settings.graph_optimization_level = min(level, levels.ORT_ENABLE_BASIC, key=int)
            self._ort.InferenceSession.__init__.__wrapped__(
                object.__new__(self._ort.InferenceSession), model, settings, [CPU]
            )
            settings.graph_optimization_level, settings.optimized_model_filepath = level, ""
            yield
        finally:
            settings.graph_optimization_level, settings.optimized_model_filepath = level, path

    def _make_device(self, original: Any, ort_device_name: str, device_id: int, vendor_id: int = -1) -> Any:
        owner = _DEVICE_NAMES.get(ort_device_name)
        if vendor_id >= 0 or owner is None or owner in self._present() or not self._has_gpu(will_use=True):
            return original(ort_device_name, device_id, vendor_id)
        return original("gpu", int(provider(**self._merged({"device_id": device_id}))[1]["device_id"]), VENDOR_ID)

    def _bind(self, original: Any, *arguments: Any, **keywords: Any) -> None:
        """Older runtimes build the device here, and not in `OrtDevice.make`."""
        call = inspect.signature(original).bind(*arguments, **keywords)
        call.apply_defaults()
        binding, name, device_name, device_id, *memory = call.args
        device = self._ort.OrtDevice.make(device_name, device_id)
        if device.device_vendor_id() != VENDOR_ID:
            original(*arguments, **keywords)
        else:
            bind = getattr(binding._iobinding, original.__name__)
            bind(name, device._get_c_device(), *(() if memory[-1] is None else memory))

    def _prepare_child(self, original: Any, name: str) -> dict[str, Any]:
        return {**original(name), __name__: self}


def _entry(settings: Any, key: str) -> str | None:
    try:
        return str(settings.get_session_config_entry(key))
    except RuntimeError:
        return None


def _describe(session: Any, options: dict[str, str], settings: Any) -> str:
    if get_ep_name() not in session.get_providers():
        return "could not be loaded on Vulkan, and runs on the CPU"
    device = _devices.devices()[int(options["device_id"])].name
    if _entry(settings, _RECORD_PLACEMENT) != "1":
        return f"runs on {device}"
    parts = session.get_provider_graph_assignment_info()
    count = sum(len(each.get_nodes()) for each in parts if each.ep_name != get_ep_name())
    return f"runs on {device}, and {count} {'node falls' if count == 1 else 'nodes fall'} back to the CPU"
