"""What every layout of a batch offers a task.

A batch is first laid out as arrays on the host. All later work is on their tensors, and depends on their
shapes alone, so that a CUDA graph can replay it. Names end in their shape: B sequences, L positions of a
sequence, N tokens, H hidden width.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import PreTrainedModel

from shiftsweep.trainables.examples import Example

Arrays = dict[str, NDArray[np.integer]]
Tensors = Mapping[str, torch.Tensor]


class Forward(NamedTuple):
    logits: torch.Tensor  # of a span head: start and end for each position, and -inf past a sequence's end
    features_BH: torch.Tensor  # the last layer, at the token that the head reads


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def uses_bf16(precision: str, device: torch.device) -> bool:
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


def fork_rng(device: torch.device) -> AbstractContextManager[None]:
    """After the block, the host's and the device's random numbers are as they were before it."""
    return torch.random.fork_rng([device] if device.type == "cuda" else [])


class Runner(ABC):
    def __init__(self, model: PreTrainedModel, bf16: bool) -> None:
        self.model, self.device, self.bf16 = model, model.device, bf16
        self._class_names = f"{type(model).__name__} {model._auto_class}"  # the second for a model's own code
        self._gives_spans = "ForQuestionAnswering" in self._class_names

    @abstractmethod
    def lay_out(self, batch: Sequence[Example]) -> Arrays: ...

    @abstractmethod
    def forward(self, inputs: Tensors) -> Forward: ...

    @abstractmethod
    def token_vectors(self, inputs: Tensors, run: Callable[..., torch.Tensor]) -> torch.Tensor:
        """The vectors_NH that `run` makes of the model's inputs: each sequence's, then any filler's."""

    def slots(self, tokens: int) -> int:
        """N for a batch of this many tokens."""
        return tokens

    def autocast(self) -> torch.autocast:
        # A graph must not hold a cached cast of the weights.
        return torch.autocast(self.device.type, torch.bfloat16, self.bf16, self.device.type == "cpu")

    def tensor(self, array: NDArray[Any]) -> torch.Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)

    def tensors(self, arrays: Arrays) -> Tensors:
        return views_of(on_host(arrays, self.device).to(self.device, non_blocking=True), arrays)


def on_host(arrays: Arrays, device: torch.device) -> torch.Tensor:
    """All of them end to end, so that one copy, which does not wait, takes them to the device."""
    flat = torch.from_numpy(np.concatenate([array.ravel() for array in arrays.values()], dtype=np.int64))
    return flat.pin_memory() if device.type == "cuda" else flat


def views_of(flat: torch.Tensor, arrays: Arrays) -> Tensors:
    parts = flat.split([array.size for array in arrays.values()])
    return {name: part.view(array.shape) for (name, array), part in zip(arrays.items(), parts, strict=True)}
