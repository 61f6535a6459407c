"""Replaying a function of a batch as a CUDA graph, with one graph for each shape of batch.

A graph holds the addresses of its tensors and the values of Python numbers. Whatever changes between replays
must be a tensor that is changed in place.
"""

from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

import torch

from shiftsweep.trainables.running.runner import Arrays, Tensors, device_buffers, host_buffers, split_buffers

T = TypeVar("T")

_MAX_GRAPHS = 128  # Batches of further shapes run eagerly.


class CaptureFailed(RuntimeError):
    """The graph could not be captured. The batch has already had its eager step."""


class Recorder(Protocol):
    def record(self, run: Callable[[], T]) -> Callable[[], T]:
        """Call `run` once as a warm-up, then capture it without running it, and return its replay."""


class CudaRecorder:
    def __init__(self) -> None:
        cuda: Any = torch.cuda
        self._stream = cuda.Stream()
        # The graphs share one memory pool, since none of them reads what another has made.
        self._pool = cuda.graph_pool_handle()

    def record(self, run: Callable[[], T]) -> Callable[[], T]:
        outer = torch.cuda.current_stream()
        self._stream.wait_stream(outer)
        with torch.cuda.stream(self._stream):
            run()
        outer.wait_stream(self._stream)
        graph = torch.cuda.CUDAGraph()
        generator: Any = torch.cuda.default_generators[torch.cuda.current_device()]
        random_state = generator.clone_state()
        try:
            # Ray's threads and the checkpoint thread keep running during the capture.
            with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
                result = run()
        except RuntimeError as error:
            torch.cuda.set_stream(outer)
            # A failed capture leaves the generator in capture mode, and the next dropout would raise.
            generator.graphsafe_set_state(random_state)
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
        self._by_shape: dict[object, tuple[dict[type, torch.Tensor], Callable[[], T]]] = {}

    @property
    def is_full(self) -> bool:
        return len(self._by_shape) >= _MAX_GRAPHS

    def __call__(self, arrays: Arrays) -> T | None:
        """Run the function. The first batch of each shape serves as the warm-up, and returns None."""
        shape = tuple((name, array.shape, array.dtype.kind) for name, array in arrays.items())
        if shape in self._by_shape:
            buffers, replay = self._by_shape[shape]
            for dtype, host_buffer in host_buffers(arrays, self._device).items():
                buffers[dtype].copy_(host_buffer, non_blocking=True)
            return replay()
        buffers = device_buffers(arrays, self._device)
        inputs = split_buffers(buffers, arrays)
        if self.is_full:
            return self._function(inputs)
        self._by_shape[shape] = buffers, self._recorder.record(lambda: self._function(inputs))
        return None
