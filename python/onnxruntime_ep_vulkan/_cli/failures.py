"""Tells the errors that a user can act on from faults of this package."""

# The exit status of a command that Ctrl-C ended.
INTERRUPTED = 130


def describe_failure(error: Exception) -> str:
    """The message and its notes. A fault is raised again, for its traceback."""
    from_runtime = type(error).__module__.startswith("onnxruntime.")
    if not (from_runtime or isinstance(error, ImportError | MemoryError | OSError | RuntimeError | ValueError)):
        raise error
    return "\n".join([str(error), *getattr(error, "__notes__", ())])
