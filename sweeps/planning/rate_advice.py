"""Advice from `check` where a sweep's learning rates are far from those that usually suit its models."""

from shiftsweep.sweeps.config.space import Space
from shiftsweep.sweeps.planning.defaults import default_rate
from shiftsweep.sweeps.search.prior import Prior

_FAR = 2  # A rate within this factor of the likely one is near enough.
_RANGE_FACTOR = 3


def likely_range(rate: float) -> list[float]:
    """Return the ends of a range that is worth searching around a likely rate."""
    return [float(f"{end:.0e}") for end in (rate / _RANGE_FACTOR, rate * _RANGE_FACTOR)]


def rate_advice(space: Space, prior: Prior) -> list[str]:
    """Return notices about default rates and searched ranges. A single rate of the user's own gets none."""
    notices = []
    for group in space.plain:
        if not max(group.candidates("epochs")) or "adamw" not in group.candidates("optimizer"):
            continue
        for model in group.candidates("model"):
            for has_lora in sorted({rank > 0 for rank in group.candidates("lora.rank")}):
                rates = group.candidates("learning_rate")
                if has_lora and group.lora_rate:
                    rates = [group.lora_rate]
                if len(rates) == 1 and rates != [default_rate(model, has_lora)]:
                    continue
                likely = prior.rate(model, has_lora, min(group.candidates("batch_size")))
                if not min(rates) / _FAR <= likely <= max(rates) * _FAR:
                    notices.append(_advice(f"{model} with LoRA" if has_lora else model, rates, likely))
    return list(dict.fromkeys(notices))


def _advice(model: str, rates: list[float], likely: float) -> str:
    given = f"is {rates[0]:g}" if len(rates) == 1 else f"goes from {min(rates):g} to {max(rates):g}"
    low, high = likely_range(likely)
    return (
        f"The learning_rate {given}, but a model of the size of {model} usually does best near "
        f"{float(f'{likely:.0e}'):g}. Set that, or search `{{log_uniform: [{low:g}, {high:g}]}}`."
    )
