"""A function of a batch, replayed as a CUDA graph for each size of batch.

A graph holds the addresses of its tensors and the values of Python numbers. Whatever changes between replays
must be a tensor that is changed in place.
"""

from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

import torch

from shiftsweep.trainables.running.runner import Arrays, Tensors, on_host, views_of

T = TypeVar("T")

_MOST_GRAPHS = 128  # further sizes run eagerly


class CaptureFailed(RuntimeError):
    """The batch's own step is done."""


class Recorder(Protocol):
    def record(self, run: Callable[[], T]) -> Callable[[], T]:
        """Run it once, which sets up whatever it needs; then capture it without running, for the replay."""


class CudaRecorder:
    def __init__(self) -> None:
        cuda: Any = torch.cuda
        self._stream = cuda.Stream()
        # One pool serves all, as no graph reads what another has made.
        self._pool = cuda.graph_pool_handle()

    def record(self, run: Callable[[], T]) -> Callable[[], T]:
        outer = torch.cuda.current_stream()
        self._stream.wait_stream(outer)
        with torch.cuda.stream(self._stream):
            run()
        outer.wait_stream(self._stream)
        graph = torch.cuda.CUDAGraph()
        try:
            # Ray's threads, and the checkpoint's, carry on meanwhile.
            with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
                result = run()
        except RuntimeError as error:
            torch.cuda.set_stream(outer)
            raise CaptureFailed(str(error)) from error

        def replay() -> T:
            graph.replay()
            return result

        return replay


def recorder_for(device: torch.device) -> Recorder | None:
    return CudaRecorder() if device.type == "cuda" else None


class Graphs(Generic[T]):
    def __init__(self, function: Callable[[Tensors], T], device: torch.device, recorder: Recorder) -> None:
        self._function, self._device, self._recorder = function, device, recorder
        self._by_size: dict[object, tuple[torch.Tensor, Callable[[], T]]] = {}

    @property
    def is_full(self) -> bool:
        return len(self._by_size) >= _MOST_GRAPHS

    def __call__(self, arrays: Arrays) -> T | None:
        """The first batch of a size runs eagerly, so that no warm-up has to be undone, and gives None."""
        size, flat = tuple((name, a.shape) for name, a in arrays.items()), on_host(arrays, self._device)
        if size in self._by_size:
            held, replay = self._by_size[size]
            held.copy_(flat, non_blocking=True)
            return replay()
        held = flat.to(self._device, non_blocking=True)
        inputs = views_of(held, arrays)
        if self.is_full:
            return self._function(inputs)
        self._by_size[size] = held, self._recorder.record(lambda: self._function(inputs))
        return None
