"""Errors that a plugin cannot raise itself, since the runtime never asks it."""

import functools
from typing import Any

# The provider's handles lie from here on, above any address that a process can have.
_FIRST_HANDLE = 1 << 62
# By a part of the runtime's message.
_ADVICE = {
    "contains compiled nodes": (
        "A session on Vulkan cannot write optimized_model_filepath. To start faster, save an EPContext model with "
        "onnxruntime.ModelCompiler. For an optimised graph, save it from a session on the CPU at ORT_ENABLE_BASIC; "
        "onnxruntime_ep_vulkan.install() does that for you."
    ),
    "references an ORT in-memory address marker": (
        "The runtime cannot write an EPContext model in which the body of a Loop or a Scan has weights of its own. "
        "Move them to the main graph, or use the model without compiling it."
    ),
}


@functools.cache
def guard(bindings: Any) -> None:
    """`bindings` is the runtime's extension module. Calls that would succeed rightly stay as they are."""
    for name in {"__dlpack__", "__dlpack_device__", "to_dlpack"} & set(dir(bindings.OrtValue)):
        setattr(bindings.OrtValue, name, _refusing_handles(getattr(bindings.OrtValue, name)))
    initialize = bindings.InferenceSession.initialize_session

    def initialize_session(session: Any, *arguments: Any, **keywords: Any) -> Any:
        try:
            return initialize(session, *arguments, **keywords)
        except bindings.Fail as error:
            error.args = (" ".join([str(error), *(text for sign, text in _ADVICE.items() if sign in str(error))]),)
            raise

    bindings.InferenceSession.initialize_session = initialize_session


def _refusing_handles(export: Any) -> Any:
    """The runtime exports any GPU's tensor as CUDA's, and the consumer would take our handle for an address."""

    def method(value: Any, *arguments: Any, **keywords: Any) -> Any:
        if value.is_tensor() and value.data_ptr() >= _FIRST_HANDLE:
            raise BufferError("a tensor on a Vulkan device cannot be shared by DLPack: copy it with numpy()")
        return export(value, *arguments, **keywords)

    return method
