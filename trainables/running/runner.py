"""The interface through which a task runs its model on a batch.

A batch is first laid out as arrays on the host. All later work is done on their tensors and depends only on
their shapes, so that a CUDA graph can replay it. Tensor names end in their shape: B sequences, L positions
of a sequence, N tokens, H hidden width, C outputs of the head.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import PreTrainedModel

from shiftsweep.trainables.examples import Example
from shiftsweep.trainables.running.precision import DTYPES, FP32

T = TypeVar("T")
Arrays = dict[str, NDArray[Any]]
Tensors = Mapping[str, torch.Tensor]

# A pooled head gives logits_BC. A per-token head gives logits_BLC, which are -inf past a sequence's end.
# A span head is a per-token head whose two outputs score the start and the end.
OutputKind = Literal["pooled", "spans", "per_token"]

_BUFFER_DTYPES = {"i": np.int64, "u": np.int64, "f": np.float32, "b": np.bool_}  # The key is `dtype.kind`.


class Forward(NamedTuple):
    logits: torch.Tensor
    features_BH: torch.Tensor  # This is the last layer's output at the token that a pooled head reads.


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def fork_rng(device: torch.device) -> AbstractContextManager[None]:
    """Return a context that restores the random state of the host and the device when it ends."""
    return torch.random.fork_rng([device] if device.type == "cuda" else [])


def add_prefix(prefix: str, values: Mapping[str, T]) -> dict[str, T]:
    return {prefix + name: value for name, value in values.items()}


def strip_prefix(prefix: str, values: Mapping[str, T]) -> dict[str, T]:
    """Return the entries whose names have the prefix, without it."""
    return {name.removeprefix(prefix): value for name, value in values.items() if name.startswith(prefix)}


class Runner(ABC):
    layout: ClassVar[str]
    needs_few_shapes = False  # If true, each new shape of a batch costs a CUDA graph.

    def __init__(self, model: PreTrainedModel, precision: str, output_kind: OutputKind) -> None:
        self.model = model
        self.device = model.device
        self.precision = precision
        self.output_kind = output_kind

    @abstractmethod
    def lay_out(self, batch: Sequence[Example]) -> Arrays:
        """Return the model's inputs, and the examples' token fields in the shape BL of per-token logits."""

    @abstractmethod
    def forward(self, inputs: Tensors) -> Forward:
        """Run the model with its head."""

    @abstractmethod
    def token_vectors(self, inputs: Tensors, run: Callable[..., torch.Tensor]) -> torch.Tensor:
        """Call `run` on the model's inputs, and return its vectors_NH: each sequence's, then any filler's."""

    def slots(self, tokens: int) -> int:
        """Return N for a batch with this many tokens."""
        return tokens

    def autocast(self) -> torch.autocast:
        # A CUDA graph must not hold a cached cast of the weights.
        dtype = None if self.precision == FP32 else DTYPES[self.precision]
        return torch.autocast(self.device.type, dtype, bool(dtype), cache_enabled=self.device.type == "cpu")

    def tensor(self, array: NDArray[Any]) -> torch.Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)

    def tensors(self, arrays: Arrays) -> Tensors:
        """Copy a batch to the device. Integers become int64 and floats become float32."""
        return split_buffers(device_buffers(arrays, self.device), arrays)

    def _per_token_logits(self, output: Any) -> torch.Tensor:
        if self.output_kind == "spans":
            return torch.stack([output.start_logits, output.end_logits], dim=-1).float()
        return output.logits.float()  # type: ignore[no-any-return]


def host_buffers(arrays: Arrays, device: torch.device) -> dict[type, torch.Tensor]:
    """Join the arrays into one buffer for each dtype, so that each dtype needs one asynchronous copy."""
    buffers = {}
    for dtype, names in _names_by_dtype(arrays).items():
        buffer = torch.from_numpy(np.concatenate([arrays[name].ravel() for name in names], dtype=dtype))
        buffers[dtype] = buffer.pin_memory() if device.type == "cuda" else buffer
    return buffers


def device_buffers(arrays: Arrays, device: torch.device) -> dict[type, torch.Tensor]:
    buffers = host_buffers(arrays, device)
    return {dtype: buffer.to(device, non_blocking=True) for dtype, buffer in buffers.items()}


def split_buffers(buffers: Mapping[type, torch.Tensor], arrays: Arrays) -> Tensors:
    """Return a view into the buffers for each of the arrays that they were made from."""
    views = {}
    for dtype, names in _names_by_dtype(arrays).items():
        pieces = buffers[dtype].split([arrays[name].size for name in names])
        for name, piece in zip(names, pieces, strict=True):
            views[name] = piece.view(arrays[name].shape)
    return views


def _names_by_dtype(arrays: Arrays) -> dict[type, list[str]]:
    names: dict[type, list[str]] = {}
    for name, array in arrays.items():
        names.setdefault(_BUFFER_DTYPES[array.dtype.kind], []).append(name)
    return names
