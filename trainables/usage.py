"""Where a trial's time and memory went, in the launch that ran it."""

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
    def on(self, part: str) -> Iterator[None]:
        """Without the time of any part inside it."""
        if part != "training" and self._device.type == "cuda":
            with self.on("training"):  # steps that are still queued
                torch.cuda.synchronize(self._device)
        began, counted = time.perf_counter(), sum(self._seconds.values())
        yield
        self._seconds[part] += time.perf_counter() - began - (sum(self._seconds.values()) - counted)

    def figures(self) -> dict[str, float]:
        pace = {"tokens_per_second": self.tokens / self._seconds["training"]} if self.tokens else {}
        seconds = {f"{part}_seconds": own for part, own in self._seconds.items()}
        return {**pace, "peak_memory_gb": memory.peak_bytes(self._device) / 1e9, **seconds}
