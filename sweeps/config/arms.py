"""The arms of a search: plain training, and each method that is compared with it.

Plain training is `erm` without augmentation, pretraining or class shares. `erm` with augmentation is an arm
of its own, and so is any method with either of the other two.
"""

from collections.abc import Callable, Mapping
from itertools import product
from typing import Any

from shiftsweep.sweeps.config.distributions import Distribution
from shiftsweep.sweeps.config.space import Params
from shiftsweep.trainables.settings import BY_NAME, EARLY_STOPPING, LORA

PLAIN = "erm"
PLAIN_SETTINGS = {"method": "erm", "augment.ratio": 0.0, "pretrain.epochs": 0.0, "class_shares": "none"}
_SHARED_BLOCKS = (*BY_NAME, LORA, EARLY_STOPPING)


def arm_of(params: Mapping[str, Any]) -> str:
    is_augmented = params["method"] == PLAIN and params.get("augment.ratio")
    return " + ".join([params["method"], *(["augmentation"] if is_augmented else []), *_adaptations(params)])


def is_plain(params: Mapping[str, Any]) -> bool:
    return arm_of(params) == PLAIN


def arms_of(distribution: Callable[[str], Distribution]) -> dict[str, Params]:
    """Return the arms that a space allows, with plain training first, and the values that each one needs."""
    examples: dict[str, list[Params]] = {}
    for values in product(*(distribution(name).extremes for name in PLAIN_SETTINGS)):
        params = dict(zip(PLAIN_SETTINGS, values, strict=True))
        examples.setdefault(arm_of(params), []).append(params)
    arms = {}
    for arm in sorted(examples, key=lambda arm: (arm != PLAIN, examples[arm][0]["method"] != PLAIN)):
        always_off = {
            name: off
            for name, off in PLAIN_SETTINGS.items()
            if all(params[name] == off for params in examples[arm])
        }
        arms[arm] = always_off | {"method": examples[arm][0]["method"]}
    return arms


def shared_settings(params: Mapping[str, Any]) -> Params:
    """Return the hyperparameters that plain training has too."""
    return {
        name: value
        for name, value in params.items()
        if name not in PLAIN_SETTINGS and ("." not in name or name.partition(".")[0] in _SHARED_BLOCKS)
    }


def has_class_weights(params: Mapping[str, Any]) -> bool:
    return bool(params.get("class_weights") != "none")


def has_class_shares(params: Mapping[str, Any]) -> bool:
    return bool(params.get("class_shares", "none") != "none")


def method_name(params: Mapping[str, Any]) -> str:
    """Return the method with what is added to it, such as `erm + swap` or `coral + pretraining`."""
    augmentation = [params["augment.kind"]] if params["augment.ratio"] else []
    return " + ".join([params["method"], *augmentation, *_adaptations(params)])


def _adaptations(params: Mapping[str, Any]) -> list[str]:
    added = ["pretraining"] if params.get("pretrain.epochs") else []
    return [*added, "class shares"] if has_class_shares(params) else added
