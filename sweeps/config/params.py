"""Reading `model` and `params` as a search space, and validating every value that it allows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from shiftsweep.infra.errors import listed, suggest
from shiftsweep.sweeps.config.distributions import KINDS, Choice, Distribution, Range, is_distribution
from shiftsweep.sweeps.config.document import Document, Keys
from shiftsweep.sweeps.config.param_groups import expand_groups
from shiftsweep.sweeps.config.space import CHOICE, Space
from shiftsweep.sweeps.config.spec import Spec
from shiftsweep.sweeps.config.validation import broken_rule, quote_value, unknown_key
from shiftsweep.trainables.methods import METHODS, find_method
from shiftsweep.trainables.settings import (
    AUGMENT,
    BY_NAME,
    EARLY_STOPPING,
    LORA,
    PRETRAIN,
    AugmentSettings,
    EarlyStoppingSettings,
    LoraSettings,
    PretrainSettings,
    Settings,
    TrainingSettings,
)
from shiftsweep.trainables.tasks.language_model.scratch import Shape

# A check returns a value in its normal form, or raises a ValueError with the rest of a sentence about it.
Check = Callable[[Any], Any]


adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


# These blocks belong to no method. Each has the values that turn it off if the file leaves it out.
COMMON_BLOCKS: dict[str, tuple[type[Settings], dict[str, int]]] = {
    AUGMENT: (AugmentSettings, {"ratio": 0}),
    LORA: (LoraSettings, {"rank": 0}),
    EARLY_STOPPING: (EarlyStoppingSettings, {"every": 0}),
    PRETRAIN: (PretrainSettings, {"epochs": 0}),
}


def read_space(document: Document, spec: Spec, base: Path) -> Space:
    """Return the search space. Plug-in methods are looked for in the folder `base`."""
    groups = expand_groups(document, spec)
    methods = [_read_methods(*group, base) for group in groups]
    classes = {name: method for _, in_group in methods for name, method in in_group.items()}
    names = {method.name for method in classes.values()}
    if len(names) < len(classes) or names & {"model", CHOICE, *COMMON_BLOCKS, *defaults_of(TrainingSettings)}:
        raise document.error(("params", "method"), "names a class whose `name` is taken. Give it another.")
    keys = [key for _, group in groups for key in group.params]
    stray = [key for key in keys if key in METHODS and key not in names]
    if stray and "method" not in keys:
        raise document.error(
            ("params", stray[0]), f"is not used. Add `method: {stray[0]}`, or a choice with it."
        )
    # The block of a built-in method may stay in the file while another method is tried.
    return Space.of(
        [
            _read_group(*group, *method, {*METHODS, *names})
            for group, method in zip(groups, methods, strict=True)
        ]
    )


def checked_value(name: str, value: Any, space: Space) -> Any:
    """Return a value in its normal form, or raise a ValueError with the rest of a sentence about it."""
    block, dot, key = name.partition(".")
    if name == "model":
        return _model_name(value)
    if not dot:
        return _check_setting(TrainingSettings, name, value)
    if block in BY_NAME:
        return _CHECKS_BY_NAME[block](value)
    classes = {
        method_block: find_method(method).settings_class for method, method_block in space.blocks.items()
    }
    return _check_setting(classes.get(block) or COMMON_BLOCKS[block][0], key, value)


def _read_methods(document: Document, spec: Spec, base: Path) -> tuple[Distribution, dict[str, Any]]:
    method = _read_distribution(
        document, ("params", "method"), spec.params.get("method", "erm"), _method_name
    )
    return method, {name: _method(document, name, base) for name in method.extremes}


def _read_group(
    document: Document, spec: Spec, method: Distribution, classes: Mapping[str, Any], method_keys: set[str]
) -> Space:
    if spec.model is None:
        raise document.error(("model",), "is missing. Add it; `shiftsweep init` writes an example.")
    dimensions = {"model": _read_distribution(document, ("model",), spec.model, _model_name)}
    blocks = {definition.name: spec.params.get(definition.name) for definition in classes.values()}
    blocks |= {key: spec.params.get(key) or absent for key, (_, absent) in COMMON_BLOCKS.items()}
    given = {key: value for key, value in spec.params.items() if key not in {"method", *method_keys, *blocks}}
    by_name = {}
    for key in BY_NAME:
        if isinstance(given.get(key), dict) and given[key] and not is_distribution(given[key]):
            by_name[key] = given.pop(key)
    dimensions |= _read_block(document, ("params",), given, TrainingSettings, list(blocks)) | {
        "method": method
    }
    for key, values in by_name.items():
        del dimensions[key]
        for name, value in values.items():
            keys = ("params", key, name)
            dimensions[f"{key}.{name}"] = _read_distribution(document, keys, value, _CHECKS_BY_NAME[key])
    unused_when: dict[str, dict[str, Sequence[object]]] = {}
    block_of = {name: definition.name for name, definition in classes.items()}
    settings_classes = {definition.name: definition.settings_class for definition in classes.values()}
    settings_classes |= {key: settings_class for key, (settings_class, _) in COMMON_BLOCKS.items()}
    for block, settings_class in settings_classes.items():
        rivals = [
            name for name, method_block in block_of.items() if block not in (method_block, *COMMON_BLOCKS)
        ]
        distributions = _read_block(document, ("params", block), blocks[block] or {}, settings_class, [])
        for key, distribution in distributions.items():
            conditions = settings_class.unused_when.get(key, {})
            rules = {f"{block}.{name}": values for name, values in conditions.items()}
            dimensions[f"{block}.{key}"] = distribution
            unused_when[f"{block}.{key}"] = {"method": rivals, **rules}
    return Space(dimensions, block_of, unused_when)


def _method(document: Document, name: str, base: Path) -> Any:
    with document.blaming("params", "method"):
        return find_method(name, base)


def _read_block(
    document: Document, keys: Keys, given: object, settings_class: type[Settings], other_keys: list[str]
) -> dict[str, Distribution]:
    if not isinstance(given, Mapping):
        raise document.error(keys, f"is {quote_value(given)}, but must be a block of keys.")
    defaults = defaults_of(settings_class)
    for key, value in given.items():
        if key not in defaults:
            raise document.error(
                (*keys, key), unknown_key(key, [*defaults, *other_keys]) + _group_hint(value)
            )
    return {
        key: _read_distribution(document, (*keys, key), value, partial(_check_setting, settings_class, key))
        for key, value in {**defaults, **given}.items()
    }


def defaults_of(settings_class: type[Settings]) -> dict[str, Any]:
    return dict(adapter(settings_class).dump_python(settings_class(), mode="json", by_alias=True))


def _read_distribution(document: Document, keys: Keys, written: Any, check: Check) -> Distribution:
    try:
        if not is_distribution(written):
            return Choice([_plain_value(written, check)])
        ((kind, values),) = written.items()
        return _read_choice(values, check) if kind == "choice" else _read_range(kind, values, check)
    except ValueError as error:
        raise document.error(keys, str(error) + _group_hint(written)) from None


def _group_hint(written: Any) -> str:
    """Return advice if a value looks like a list of groups that is in the wrong place."""
    entries = written.get(CHOICE) if isinstance(written, dict) else None
    names = {"model", *defaults_of(TrainingSettings)}
    if isinstance(entries, list) and any(
        isinstance(entry, dict) and entry.keys() & names for entry in entries
    ):
        return " Settings that go together are listed under `params.choice`."
    return ""


def _plain_value(written: Any, check: Check) -> Any:
    try:
        return check(written)
    except ValueError:
        if isinstance(written, dict) and written and all(isinstance(v, list) for v in written.values()):
            hint = (
                suggest(next(iter(written)), KINDS) if len(written) == 1 else f"Use one of {listed(KINDS)}."
            )
            raise ValueError(f"is {quote_value(written)}, which is not a distribution. {hint}") from None
        if isinstance(written, list) and written and _is_valid(written[0], check):
            raise ValueError(
                f"is a list. To search its values, write {{choice: {quote_value(written)}}}."
            ) from None
        raise


def _is_valid(value: Any, check: Check) -> bool:
    try:
        check(value)
    except ValueError:
        return False
    return True


def _read_choice(values: object, check: Check) -> Choice:
    if not isinstance(values, list) or not values:
        raise ValueError(f"has the choice {quote_value(values)}, but needs a list of values, such as [a, b].")
    checked = [check(value) for value in values]
    for index, value in enumerate(checked):
        if value in checked[:index]:
            raise ValueError(f"has the choice {quote_value(value)} twice. Remove one.")
    return Choice(checked)


def _read_range(kind: str, ends: Any, check: Check) -> Distribution:
    number = (int,) if kind == "int" else (int, float)
    written = f"is {{{kind}: {quote_value(ends)}}}"
    if not isinstance(ends, list) or len(ends) != 2 or any(type(end) not in number for end in ends):
        raise ValueError(f"{written}, but needs two {'whole ' if kind == 'int' else ''}numbers, [low, high].")
    if ends[0] > ends[1]:
        raise ValueError(f"{written}, but the low end comes first. Swap them.")
    if kind == "log_uniform" and ends[0] <= 0:
        raise ValueError(f"{written}, but a log scale needs a low end above 0. Raise it, or use uniform.")
    low, high = map(check, ends)
    if kind != "int" and not isinstance(low, float):
        raise ValueError(f"{written}, but the setting is a whole number. Use int or choice.")
    return Choice([low]) if low == high else Range(kind, *ends)


def _check_setting(settings_class: type[Settings], key: str, value: Any) -> Any:
    if settings_class is TrainingSettings and key == "class_weights":
        return _check_class_weights(value)
    if settings_class is TrainingSettings and key == "class_shares":
        return _check_class_shares(value)
    try:
        settings = adapter(settings_class).validate_python({key: value})
    except ValidationError as error:
        detail = error.errors()[0]
        if detail["type"] == "list_type" and detail["loc"] == (key,) and isinstance(value, str):
            return _check_setting(settings_class, key, [value])
        if key == "mixture":
            raise ValueError(
                f"is {quote_value(value)}, but must be `equal`, or shares such as {{a: 0.1}}."
            ) from None
        raise ValueError(broken_rule(detail)) from None
    checked = adapter(settings_class).dump_python(settings, mode="json", by_alias=True)[key]
    if isinstance(value, bool) and not isinstance(checked, bool):
        raise ValueError(f"is {quote_value(value)}, but must be a number.")
    if key == "mixture" and isinstance(checked, dict):
        return {domain: _check_share(share) for domain, share in checked.items()}
    return checked


def _check_share(value: Any) -> float:
    if type(value) not in (int, float) or not 0 <= value <= 1:
        raise ValueError(f"has the share {quote_value(value)}, but a share is a number from 0 to 1.")
    return float(value)


def _check_class_weights(value: Any) -> Any:
    if isinstance(value, dict) and value:
        return {name: _check_weight(weight) for name, weight in value.items()}
    if str(value).lower() not in ("none", "balanced"):
        raise ValueError(
            f"is {quote_value(value)}, but must be `none`, `balanced`, or weights such as {{spam: 5}}."
        )
    return str(value).lower()


def _check_class_shares(value: Any) -> Any:
    if isinstance(value, dict) and value:
        for share in value.values():
            if type(share) not in (int, float) or not 0 < share < 1:
                raise ValueError(f"has the share {quote_value(share)}, but a share is above 0 and below 1.")
        return {name: float(share) for name, share in value.items()}
    if str(value).lower() not in ("none", "estimate"):
        raise ValueError(
            f"is {quote_value(value)}, but must be `none`, `estimate`, or shares such as {{spam: 0.1}}."
        )
    return str(value).lower()


def _check_weight(value: Any) -> float:
    if type(value) not in (int, float) or not 1e-9 <= value <= 1e9:
        raise ValueError(f"has the weight {quote_value(value)}, but a weight is a number from 1e-9 to 1e9.")
    return float(value)


_CHECKS_BY_NAME: dict[str, Check] = {"mixture": _check_share, "class_weights": _check_weight}


def _name_of(what: str, value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"is {quote_value(value)}, but must be {what}.")
    return value.strip()


def _model_name(value: object) -> str:
    if not isinstance(value, dict):
        name = _name_of("a hub name, a folder, or {layers: ..., width: ..., vocabulary: ...}", value)
        return _model_name(asdict(shape)) if (shape := Shape.named(name)) else name
    sizes = {}
    for key, size in value.items():
        if key not in defaults_of(Shape):
            raise ValueError(f"has {key}, which {unknown_key(key, defaults_of(Shape))}")
        if is_distribution(size):
            raise ValueError(
                f"searches {key}. Write a choice of whole models: {{choice: [{{{key}: ...}}, ...]}}."
            )
        try:
            sizes[key] = _check_setting(Shape, key, size)
        except ValueError as error:
            raise ValueError(f"has {key}, which {error}") from None
    return Shape(**sizes).name


_method_name = partial(_name_of, "a method's name, such as erm")
