"""The flags of `confirm`. They are checked before anything is loaded."""

from collections.abc import Sequence
from dataclasses import dataclass

from shiftsweep.infra.errors import InputError
from shiftsweep.sweeps.store.confirmations import MOST_SEEDS

SEEDS = 5
MOST_FINALISTS = 20


@dataclass(frozen=True)
class ConfirmOptions:
    top: int | None = None
    by: str | None = None
    trials: Sequence[int] = ()
    against: int | None = None
    seeds: int | None = None

    def __post_init__(self) -> None:
        if self.seeds is not None and not 2 <= self.seeds <= MOST_SEEDS:
            raise InputError(
                f"--seeds is {self.seeds}, but must be from 2 to {MOST_SEEDS}: one seed hides its luck."
            )
        if self.top is not None and not 1 <= self.top <= MOST_FINALISTS:
            raise InputError(f"--top is {self.top}, but must be from 1 to {MOST_FINALISTS}.")
        if self.trials and (self.top or self.by):
            raise InputError("--trial names the finalists, and so do --top and --by. Use one way.")
        if self.against in self.trials:
            raise InputError(f"Trial {self.against} is both a finalist and the baseline. Remove one.")
