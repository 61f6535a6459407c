"""Measuring where a trial's time and memory went, within the launch that ran it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from shiftsweep.trainables.config import USAGE_PARTS
from shiftsweep.trainables.running import memory


class Usage:
    def __init__(self, device: torch.device) -> None:
        self._device, self.tokens = device, 0
        self._seconds = dict.fromkeys(USAGE_PARTS, 0.0)
        memory.reset_peak(device)

    @contextmanager
    def measure(self, phase: str) -> Iterator[None]:
        """Add the block's time to a phase, without the time of any phase measured inside it."""
        if phase != "training" and self._device.type == "cuda":
            with self.measure("training"):  # Steps may still be queued on the device.
                torch.cuda.synchronize(self._device)
        start, counted_before = time.perf_counter(), sum(self._seconds.values())
        yield
        nested = sum(self._seconds.values()) - counted_before
        self._seconds[phase] += time.perf_counter() - start - nested

    def figures(self) -> dict[str, float]:
        speed = {"tokens_per_second": self.tokens / self._seconds["training"]} if self.tokens else {}
        times = {f"{phase}_seconds": seconds for phase, seconds in self._seconds.items()}
        return {**speed, "peak_memory_gb": memory.peak_bytes(self._device) / 1e9, **times}
