"""The arms of a search: plain training, and each method that is compared with it.

Plain training is `erm` without augmentation. `erm` with augmentation is an arm of its own.
"""

from collections.abc import Mapping
from typing import Any

from shiftsweep.sweeps.config.distributions import Distribution
from shiftsweep.sweeps.config.space import Params
from shiftsweep.trainables.settings import BY_NAME, EARLY_STOPPING, LORA

PLAIN, AUGMENTED = "erm", "erm + augmentation"
PLAIN_SETTINGS = {"method": "erm", "augment.ratio": 0.0}
_SHARED_BLOCKS = (*BY_NAME, LORA, EARLY_STOPPING)


def arm_of(params: Mapping[str, Any]) -> str:
    if params["method"] == PLAIN and params.get("augment.ratio"):
        return AUGMENTED
    return str(params["method"])


def is_plain(params: Mapping[str, Any]) -> bool:
    return arm_of(params) == PLAIN


def arms_of(methods: Distribution, ratios: Distribution) -> list[str]:
    """Return the arms that these values of `method` and `augment.ratio` allow, with plain training first."""
    arms = []
    if PLAIN in methods.extremes and min(ratios.extremes) == 0:
        arms.append(PLAIN)
    if PLAIN in methods.extremes and max(ratios.extremes) > 0:
        arms.append(AUGMENTED)
    return arms + [method for method in methods.extremes if method != PLAIN]


def shared_settings(params: Mapping[str, Any]) -> Params:
    """Return the hyperparameters that belong neither to a method nor to augmentation."""
    return {
        name: value
        for name, value in params.items()
        if name != "method" and ("." not in name or name.partition(".")[0] in _SHARED_BLOCKS)
    }


def has_class_weights(params: Mapping[str, Any]) -> bool:
    return bool(params.get("class_weights") != "none")


def method_name(params: Mapping[str, Any]) -> str:
    """Return the method with any kind of augmentation, such as `erm + swap`."""
    if params["augment.ratio"]:
        return f"{params['method']} + {params['augment.kind']}"
    return str(params["method"])
