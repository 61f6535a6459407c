"""The learning rate and batch size that probably suit a model, before any trial has run."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from random import Random
from typing import Any

from shiftsweep.sweeps.config.distributions import Distribution, Range
from shiftsweep.sweeps.config.space import Params
from shiftsweep.trainables.tasks.language_model.scratch import Shape

_BASE_SIZE, _BASE_RATE, _BASE_BATCH = 85e6, 4e-5, 16  # These are BERT-base's.
_LARGE_SIZE = 50e6
_LOWEST_RATE, _HIGHEST_RATE = 1e-5, 1e-3
_LORA_FACTOR, _HIGHEST_LORA_RATE = 10, 3e-3
_RATE_SPREAD, _BATCH_SPREAD = math.log(1.5), math.log(2.5)  # These are standard deviations of the logarithm.
_EARLY_TRIALS, _HALF_LIFE = 4, 8  # These count trials.
_FAR = 3  # A rate is far from the prior if it is off by this factor.


@dataclass(frozen=True)
class Prior:
    sizes: Mapping[str, int]  # The parameters in each model's layers, which leaves out its embeddings.

    def rate(self, model: str, has_lora: bool, batch_size: int) -> float:
        """Return AdamW's most likely rate. It falls with the root of the model's size."""
        if shape := Shape.named(model):
            return shape.learning_rate
        rate = _BASE_RATE * math.sqrt(_BASE_SIZE / self.sizes[model])
        rate = min(max(rate, _LOWEST_RATE), _HIGHEST_RATE)
        if has_lora:
            rate = min(rate * _LORA_FACTOR, _HIGHEST_LORA_RATE)
        return rate * math.sqrt(batch_size / _BASE_BATCH)

    def batch_size(self, model: str, has_lora: bool) -> int:
        """Return the most likely batch size. Small models and adapters gain more from further steps."""
        is_large = self.sizes[model] >= _LARGE_SIZE and not has_lora
        return 2 * _BASE_BATCH if is_large or Shape.named(model) else _BASE_BATCH

    def decides(self, tried: int, best: Mapping[str, Any] | None, rng: Random) -> bool:
        """Return whether the prior chooses the next trial, after `tried` other settings with this best one.

        Every other early trial is left to chance, which pruning makes cheap. The prior then fades, and it
        has no say while a rate that is far from its own does best.
        """
        if best and best["optimizer"] == "adamw":
            likely = self.rate(best["model"], best["lora.rank"] > 0, best["batch_size"])
            if abs(math.log(best["learning_rate"] / likely)) > math.log(_FAR):
                return False
        if tried < _EARLY_TRIALS:
            return tried % 2 == 0
        return rng.random() < math.pow(0.5, (tried - _EARLY_TRIALS + 1) / _HALF_LIFE)

    def draw(self, params: Params, free: Mapping[str, Distribution], is_first: bool, rng: Random) -> Params:
        """Return new values for the `free` settings that the prior covers. The first are its most likely."""
        model, has_lora, width = params["model"], params["lora.rank"] > 0, 0.1 if is_first else 1.0
        drawn: Params = {}
        if "batch_size" in free:
            likely = self.batch_size(model, has_lora)
            drawn["batch_size"] = _draw_near(likely, width * _BATCH_SPREAD, free["batch_size"], rng)
        if "learning_rate" in free and params["optimizer"] == "adamw":
            rate = self.rate(model, has_lora, (params | drawn)["batch_size"])
            drawn["learning_rate"] = _draw_near(rate, width * _RATE_SPREAD, free["learning_rate"], rng)
        return drawn


def _draw_near(centre: float, spread: float, allowed: Distribution, rng: Random) -> Any:
    """Draw an allowed value from a log-normal distribution. A centre beyond them all moves to their edge."""
    low, high = min(allowed.extremes), max(allowed.extremes)
    value = min(max(centre, low), high) * math.exp(rng.gauss(0, spread))
    if not isinstance(allowed, Range):
        return min(allowed.values, key=lambda option: abs(math.log(option / value)))
    # Reflecting at the ends, unlike clipping, does not give many trials the same value.
    if value > high:
        value = high * high / value
    if value < low:
        value = min(low * low / value, high)
    return round(value) if allowed.kind == "int" else value
