"""The peer to beat: PyTorch replaying a CUDA graph, from host arrays to a host array."""

import copy
import functools
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
from numpy.typing import NDArray

from benchmarks.networks import Feeds

# cuDNN picks its algorithms, and the allocator its blocks, in the first calls; neither may happen during capture.
_WARM_UP_CALLS = 3


def available() -> bool:
    return bool(torch.cuda.is_available())


def hold_clocks() -> None:
    """NVIDIA's driver slows a GPU that is seldom busy, unless a process has a CUDA context on it.

    With one, every provider is timed at the clocks that PyTorch always has.
    """
    if available():
        torch.zeros(1, device="cuda")


def _masks_only_when_given() -> Any:
    """Makes transformers take one path in the warm-up and the capture.

    Left alone, it drops a mask of ones outside a capture and invents one inside, which rules out flash attention.
    """
    return mock.patch("transformers.masking_utils.is_tracing", lambda mask=None: mask is not None, create=True)


def capture(
    module: Any, feeds: Feeds, dtype: str, *, fuse: bool = False, pinned: bool = False
) -> Callable[[], NDArray[Any]]:
    """A function that uploads the feeds, replays the module in the given type, and downloads its output.

    With `fuse`, what is replayed is the work of torch.compile. With `pinned`, the feeds lie in pinned memory.
    """
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = dtype == "tf32"
    torch.backends.cudnn.benchmark = True
    compute_type = torch.float32 if dtype == "tf32" else getattr(torch, dtype)
    module = copy.deepcopy(module).to("cuda", compute_type, memory_format=torch.channels_last)
    host = [torch.from_numpy(array).pin_memory() if pinned else torch.from_numpy(array) for array in feeds.values()]
    device = [tensor.cuda() for tensor in host]

    def eager(*inputs: Any) -> Any:
        return module(*(x.to(compute_type, memory_format=torch.channels_last) if x.ndim == 4 else x for x in inputs))

    forward = functools.partial(torch.compile(eager, dynamic=False) if fuse else eager, *device)

    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad(), _masks_only_when_given():
        with torch.cuda.stream(stream):
            for _ in range(_WARM_UP_CALLS):
                forward()
        with torch.cuda.graph(graph, stream=stream):
            output = forward()

    # The graph refers to the weights but does not own them, so the function has to.
    def run(_weights: Any = forward) -> NDArray[Any]:
        for destination, source in zip(device, host, strict=True):
            destination.copy_(source, non_blocking=True)
        graph.replay()
        result: NDArray[Any] = output.cpu().numpy()
        return result

    return run
