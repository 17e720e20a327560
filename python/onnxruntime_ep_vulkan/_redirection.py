"""Decides which of a program's sessions move to Vulkan, and with what options."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ._library import get_ep_name, get_ep_names

CPU = "CPUExecutionProvider"
DIRECTML = "DmlExecutionProvider"
# Those that compute on the processor, or not on this machine.
NO_GPU = {CPU, *(f"{name}ExecutionProvider" for name in ("ACL", "ArmNN", "Azure", "Dnnl", "Xnnpack"))}
_DIRECTML_OPTIONS = ("device_id", "performance_preference", "device_filter", "disable_metacommands")

Request = dict[str, dict[str, Any]]
"""The options of each provider that a session asks for, in order."""


def read_request(providers: Any, provider_options: Any) -> Request | None:
    """None if the arguments have a form that the runtime should complain of."""
    providers = [] if providers is None else providers
    if isinstance(providers, str) or not isinstance(providers, Sequence):
        return None
    if provider_options is not None and providers:
        if not isinstance(provider_options, Sequence) or len(provider_options) != len(providers):
            return None
        providers = list(zip(providers, provider_options, strict=True))
    request: Request = {}
    for each in providers:
        match each:
            case str(name):
                request.setdefault(name, {})
            case (str(name), Mapping() as options):
                request.setdefault(name, dict(options))
            case _:
                return None
    return request


def options_for(request: Request, present: Collection[str], *, all_sessions: bool) -> dict[str, Any] | None:
    """What carries over to Vulkan, or None if the session stays as it is. `present` are the runtime's own providers."""
    gpus = [name for name in request if name not in NO_GPU]
    ours = (DIRECTML, *get_ep_names())
    chosen = next((name for name in gpus if name in ours or name in present), None)
    if chosen not in (None, DIRECTML, get_ep_name()) or (request and not gpus and not all_sessions):
        return None
    carried: dict[str, Any] = {}
    for name in reversed(gpus):
        options = {str(key).strip().lower(): value for key, value in request[name].items()}
        kept = options if name == get_ep_name() else _DIRECTML_OPTIONS if name == DIRECTML else ["device_id"]
        carried |= {key: options[key] for key in kept if key in options}
    return carried


def listed(present: Sequence[str]) -> list[str]:
    """The available providers: the runtime's own GPUs, then Vulkan under both its names, and then the processor's."""
    others = [name for name in present if name not in (DIRECTML, *get_ep_names())]
    gpus = [name for name in others if name not in NO_GPU]
    return [*gpus, get_ep_name(), DIRECTML, *(name for name in others if name in NO_GPU)]
