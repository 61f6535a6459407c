"""`model` and `params` as a search space, in which every possible value has been checked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from shiftsweep.infra.errors import listed, suggest
from shiftsweep.sweeps.config.distributions import KINDS, Choice, Distribution, Range, is_distribution
from shiftsweep.sweeps.config.document import Document, Keys
from shiftsweep.sweeps.config.param_groups import groups_of
from shiftsweep.sweeps.config.space import CHOICE, Space
from shiftsweep.sweeps.config.spec import Spec
from shiftsweep.sweeps.config.validation import broken_rule, shown, unknown_key
from shiftsweep.trainables.methods import METHODS, find_method
from shiftsweep.trainables.settings import (
    AUGMENT,
    LORA,
    AugmentSettings,
    LoraSettings,
    Settings,
    TrainingSettings,
)
from shiftsweep.trainables.tasks.language_model.scratch import Shape

# Returns a value in its normal form, or raises ValueError with the rest of a sentence about it.
Check = Callable[[Any], Any]


adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


# The blocks that belong to no method, each with what stands for it where it is missing.
COMMON_BLOCKS: dict[str, tuple[type[Settings], dict[str, int]]] = {
    AUGMENT: (AugmentSettings, {"ratio": 0}),
    LORA: (LoraSettings, {"rank": 0}),
}
_COUPLING = "Settings that go together are listed under `params.choice`."


def read_space(document: Document, spec: Spec, base: Path) -> Space:
    """`base` is where a user's own method may lie."""
    groups = groups_of(document, spec)
    methods = [_methods(*group, base) for group in groups]
    classes = {name: found for _, own in methods for name, found in own.items()}
    names = {found.name for found in classes.values()}
    if len(names) < len(classes) or names & {"model", CHOICE, *COMMON_BLOCKS, *defaults_of(TrainingSettings)}:
        raise document.error(("params", "method"), "names a class whose `name` is taken. Give it another.")
    stray = [key for _, own in groups for key in own.params if key in METHODS and key not in names]
    if stray and not any("method" in own.params for _, own in groups):
        raise document.error(
            ("params", stray[0]), f"is not used. Add `method: {stray[0]}`, or a choice with it."
        )
    # The block of a built-in method may stay in the file while another method is tried.
    return Space.of(
        [_group(*group, *own, {*METHODS, *names}) for group, own in zip(groups, methods, strict=True)]
    )


def checked_value(name: str, value: Any, space: Space) -> Any:
    """As a point of the space would have it, or a ValueError with the rest of a sentence about it."""
    block, dot, key = name.partition(".")
    if name == "model":
        return _model_name(value)
    if not dot:
        return _setting(TrainingSettings, name, value)
    if block == "mixture":
        return _share(value)
    classes = {own: find_method(method).settings_class for method, own in space.blocks.items()}
    return _setting(classes.get(block) or COMMON_BLOCKS[block][0], key, value)


def _methods(document: Document, spec: Spec, base: Path) -> tuple[Distribution, dict[str, Any]]:
    method = _distribution(document, ("params", "method"), spec.params.get("method", "erm"), _method_name)
    return method, {name: _method(document, name, base) for name in method.extremes}


def _group(
    document: Document, spec: Spec, method: Distribution, classes: Mapping[str, Any], method_keys: set[str]
) -> Space:
    if spec.model is None:
        raise document.error(("model",), "is missing. Add it; `shiftsweep init` writes an example.")
    dimensions = {"model": _distribution(document, ("model",), spec.model, _model_name)}
    blocks = {found.name: spec.params.get(found.name) for found in classes.values()}
    blocks |= {key: spec.params.get(key) or absent for key, (_, absent) in COMMON_BLOCKS.items()}
    given = {key: value for key, value in spec.params.items() if key not in {"method", *method_keys, *blocks}}
    mixture = given.get("mixture")
    by_domain = isinstance(mixture, dict) and bool(mixture) and not is_distribution(mixture)
    shares = given.pop("mixture") if by_domain else {}
    dimensions |= _block(document, ("params",), given, TrainingSettings, list(blocks)) | {"method": method}
    if shares:
        del dimensions["mixture"]
    for domain, share in shares.items():
        keys = ("params", "mixture", domain)
        dimensions[f"mixture.{domain}"] = _distribution(document, keys, share, _share)
    unused_when: dict[str, dict[str, Sequence[object]]] = {}
    block_of = {name: found.name for name, found in classes.items()}
    settings_classes = {found.name: found.settings_class for found in classes.values()}
    settings_classes |= {key: settings_class for key, (settings_class, _) in COMMON_BLOCKS.items()}
    for block, settings_class in settings_classes.items():
        rivals = [name for name, own in block_of.items() if block not in (own, *COMMON_BLOCKS)]
        for key, found in _block(
            document, ("params", block), blocks[block] or {}, settings_class, []
        ).items():
            rules = {
                f"{block}.{name}": values for name, values in settings_class.unused_when.get(key, {}).items()
            }
            dimensions[f"{block}.{key}"] = found
            unused_when[f"{block}.{key}"] = {"method": rivals, **rules}
    return Space(dimensions, block_of, unused_when)


def _method(document: Document, name: str, base: Path) -> Any:
    with document.blaming("params", "method"):
        return find_method(name, base)


def _block(
    document: Document, keys: Keys, given: object, settings_class: type[Settings], other_keys: list[str]
) -> dict[str, Distribution]:
    if not isinstance(given, Mapping):
        raise document.error(keys, f"is {shown(given)}, but must be a block of keys.")
    defaults = defaults_of(settings_class)
    for key, value in given.items():
        if key not in defaults:
            hint = f" {_COUPLING}" * _lists_groups(value)
            raise document.error((*keys, key), unknown_key(key, [*defaults, *other_keys]) + hint)
    return {
        key: _distribution(document, (*keys, key), value, partial(_setting, settings_class, key))
        for key, value in {**defaults, **given}.items()
    }


def defaults_of(settings_class: type[Settings]) -> dict[str, Any]:
    return dict(adapter(settings_class).dump_python(settings_class(), mode="json", by_alias=True))


def _distribution(document: Document, keys: Keys, written: Any, check: Check) -> Distribution:
    try:
        if not is_distribution(written):
            return Choice([_plain_value(written, check)])
        ((kind, values),) = written.items()
        return _choice(values, check) if kind == "choice" else _range(kind, values, check)
    except ValueError as error:
        raise document.error(keys, str(error) + f" {_COUPLING}" * _lists_groups(written)) from None


def _lists_groups(written: Any) -> bool:
    listing = written.get(CHOICE) if isinstance(written, dict) else None
    names = {"model", *defaults_of(TrainingSettings)}
    return isinstance(listing, list) and any(isinstance(it, dict) and it.keys() & names for it in listing)


def _plain_value(written: Any, check: Check) -> Any:
    try:
        return check(written)
    except ValueError:
        if isinstance(written, dict) and written and all(isinstance(v, list) for v in written.values()):
            hint = (
                suggest(next(iter(written)), KINDS) if len(written) == 1 else f"Use one of {listed(KINDS)}."
            )
            raise ValueError(f"is {shown(written)}, which is not a distribution. {hint}") from None
        if isinstance(written, list) and written:
            raise ValueError(
                f"is a list. To search its values, write {{choice: {shown(written)}}}."
            ) from None
        raise


def _choice(values: object, check: Check) -> Choice:
    if not isinstance(values, list) or not values:
        raise ValueError(f"has the choice {shown(values)}, but needs a list of values, such as [a, b].")
    checked = [check(value) for value in values]
    for index, value in enumerate(checked):
        if value in checked[:index]:
            raise ValueError(f"has the choice {shown(value)} twice. Remove one.")
    return Choice(checked)


def _range(kind: str, ends: Any, check: Check) -> Distribution:
    number = (int,) if kind == "int" else (int, float)
    written = f"is {{{kind}: {shown(ends)}}}"
    if not isinstance(ends, list) or len(ends) != 2 or any(type(end) not in number for end in ends):
        raise ValueError(f"{written}, but needs two {'whole ' * (kind == 'int')}numbers, [low, high].")
    if ends[0] > ends[1]:
        raise ValueError(f"{written}, but the low end comes first. Swap them.")
    if kind == "log_uniform" and ends[0] <= 0:
        raise ValueError(f"{written}, but a log scale needs a low end above 0. Raise it, or use uniform.")
    low, high = map(check, ends)
    if kind != "int" and not isinstance(low, float):
        raise ValueError(f"{written}, but the setting is a whole number. Use int or choice.")
    return Choice([low]) if low == high else Range(kind, *ends)


def _setting(settings_class: type[Settings], key: str, value: Any) -> Any:
    try:
        settings = adapter(settings_class).validate_python({key: value})
    except ValidationError as error:
        if (
            error.errors()[0]["type"] == "list_type"
            and error.errors()[0]["loc"] == (key,)
            and isinstance(value, str)
        ):
            return _setting(settings_class, key, [value])
        if key == "mixture":
            raise ValueError(
                f"is {shown(value)}, but must be `equal`, or shares such as {{a: 0.1}}."
            ) from None
        raise ValueError(broken_rule(error.errors()[0])) from None
    checked = adapter(settings_class).dump_python(settings, mode="json", by_alias=True)[key]
    if isinstance(value, bool) and not isinstance(checked, bool):
        raise ValueError(f"is {shown(value)}, but must be a number.")
    if key == "mixture" and isinstance(checked, dict):
        return {domain: _share(share) for domain, share in checked.items()}
    return checked


def _share(value: Any) -> float:
    if type(value) not in (int, float) or not 0 <= value <= 1:
        raise ValueError(f"has the share {shown(value)}, but a share is a number from 0 to 1.")
    return float(value)


def _name_of(what: str, value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"is {shown(value)}, but must be {what}.")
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
            sizes[key] = _setting(Shape, key, size)
        except ValueError as error:
            raise ValueError(f"has {key}, which {error}") from None
    return Shape(**sizes).name


_method_name = partial(_name_of, "a method's name, such as erm")
