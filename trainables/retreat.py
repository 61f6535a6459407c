"""What a trial gives up in order to go on, after it has run out of memory or a fast path has failed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch

from shiftsweep.infra.errors import first_line


@dataclass(frozen=True)
class Retreat:
    micro_batches: int = 1
    may_capture: bool = True
    error: str | None = None  # A fast path has raised this, so the trial takes none.

    def after(self, error: Exception, paths: Mapping[str, str], batch_size: int) -> "Retreat | None":
        """Return the next thing to try, or None if there is none. `paths` says how the failed step ran."""
        if not isinstance(error, torch.OutOfMemoryError):
            is_fast = paths.get("batches") in ("packed", "bucketed")
            return replace(self, error=first_line(error)) if is_fast else None
        if paths.get("steps") == "graphs":  # Their warm-ups and their pool take twice an eager step's memory.
            return replace(self, may_capture=False)
        return (
            replace(self, micro_batches=2 * self.micro_batches) if self.micro_batches < batch_size else None
        )

    def notices(self) -> list[str]:
        notices = []
        if self.error:
            notices.append(f"Training went on without the fast paths, after an error in them: {self.error}")
        if self.micro_batches > 1:
            notices.append(
                f"Each batch was split into {self.micro_batches} micro-batches, as it did not fit in memory."
            )
        elif not self.may_capture:
            notices.append("Training ran without CUDA graphs: they did not fit in memory.")
        return notices
