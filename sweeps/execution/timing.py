"""Where a launch's time went, up to the end of its last trial."""

from collections.abc import Iterable, Mapping

from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.sweeps.wording import duration
from shiftsweep.trainables.config import USAGE_PARTS


def time_spent(start: float, total: float, trials: Iterable[TrialRecord], parallel: int) -> dict[str, float]:
    """Seconds, which add up to `total`. A trial's count as their share of the places for trials."""
    usages = [record.usage for record in trials]
    parts = {part: sum(own.get(f"{part}_seconds", 0) for own in usages) / parallel for part in USAGE_PARTS}
    return {"start": start, **parts, "waiting": max(total - start - sum(parts.values()), 0)}


def time_text(spent: Mapping[str, float]) -> str:
    total = sum(spent.values())
    shares = ", ".join(f"{part} {seconds / total:.0%}" for part, seconds in spent.items())
    return f"The latest launch took {duration(total)}: {shares}."
