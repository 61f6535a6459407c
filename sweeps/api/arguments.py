"""Checking and converting the arguments of the API's functions."""

import functools
import inspect
import numbers
import reprlib
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from os import PathLike
from pathlib import Path
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.files import user_path

if TYPE_CHECKING:
    from shiftsweep.infra.tables import Frame
    from shiftsweep.sweeps.planning.request import LaunchRequest

AnyPath = str | PathLike[str]

P = ParamSpec("P")
R = TypeVar("R")

# An annotation in quotes may name these. No value can be one unless its library has been imported.
_LIBRARY_CLASSES = {"DataFrame": "pandas", "Series": "pandas", "Dataset": "datasets"}
_DESCRIPTIONS = {
    "str": "a string",
    "int": "a whole number",
    "float": "a number",
    "bool": "True or False",
    "PathLike": "a path",
    "Mapping": "a dictionary",
    "Sequence": "a list",
    "Callable": "a function",
    "Pattern": "a compiled pattern",
    "NoneType": "None",
}


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """Make a function raise an `InputError` for an argument that its annotation does not allow.

    NumPy's scalars pass as Python's, and any flat collection as a `Sequence`. It gets them converted.
    """
    signature = inspect.signature(function)

    @functools.wraps(function)
    def with_checks(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{function.__name__}() {error}") from None
        for name, value in bound.arguments.items():
            parameter = signature.parameters[name]
            kind = _evaluated(parameter.annotation, function)
            if parameter.kind is parameter.VAR_POSITIONAL:
                kind = Sequence[kind]  # type: ignore[valid-type]
            bound.arguments[name] = _converted(value, kind, name)
        return function(*bound.args, **bound.kwargs)

    return with_checks


def _evaluated(annotation: Any, function: Callable[..., object]) -> Any:
    if not isinstance(annotation, str):
        return annotation
    classes = {
        name: getattr(sys.modules.get(library), name, type(name, (), {}))
        for name, library in _LIBRARY_CLASSES.items()
    }
    return eval(annotation, inspect.unwrap(function).__globals__, classes)


def _converted(value: Any, kind: Any, name: str) -> Any:
    """Return the value as the first of the annotation's alternatives that it fits."""
    if kind in (Any, object):
        return value
    if hasattr(value, "dtype") and getattr(value, "ndim", None) == 0:
        value = value.item()
    options = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
    for option in options:
        if not _fits(value, option):
            continue
        if get_origin(option) is Sequence:
            (item_kind,) = get_args(option)
            return [_converted(item, item_kind, f"{name}[{index}]") for index, item in enumerate(value)]
        if get_origin(option) is Mapping:
            key_kind, item_kind = get_args(option)
            for key in value:
                if not _fits(key, key_kind):
                    rule = f"each key must be {_described(key_kind)}"
                    raise InputError(f"The argument `{name}` has the key {key!r}, but {rule}.")
            return {key: _converted(item, item_kind, f"{name}[{key!r}]") for key, item in value.items()}
        return value
    *others, last = map(_described, options)
    allowed = f"{', '.join(others)} or {last}" if others else last
    raise InputError(f"The argument `{name}` is {_shown(value)}, but must be {allowed}.")


def _fits(value: object, option: Any) -> bool:
    outer = object if option is Any else get_origin(option) or option
    if outer is Literal:
        return isinstance(value, str) and value in get_args(option)
    if outer in (int, float):
        return isinstance(value, numbers.Real if outer is float else int) and not isinstance(value, bool)
    if outer is Sequence:
        is_flat = getattr(value, "ndim", 1) == 1 and not isinstance(value, str | bytes | Mapping)
        return is_flat and isinstance(value, Collection)
    return isinstance(value, outer)


def _described(option: Any) -> str:
    if get_origin(option) is Literal:
        return " or ".join(map(repr, get_args(option)))
    name = (get_origin(option) or option).__name__
    return _DESCRIPTIONS.get(name, f"a {name}")


def _shown(value: object) -> str:
    if isinstance(value, str | bytes | int | float | list | tuple | NoneType):
        return reprlib.repr(value)
    return f"of type {type(value).__name__}"


def folder_of(dir: AnyPath) -> Path:
    if "://" not in str(dir):
        return user_path(dir).resolve()
    from shiftsweep.sweeps.store.portable import cache_portable_sweep

    return cache_portable_sweep(str(dir))


def request_for(
    sweep: AnyPath | Mapping[str, Any],
    dir: AnyPath | None,
    overrides: Mapping[str, object] | None,
    address: str | None,
) -> "LaunchRequest":
    from shiftsweep.sweeps.planning.request import from_dictionary, from_file

    if isinstance(sweep, Mapping):
        return from_dictionary(sweep, optional_path(dir), overrides or {}, address)
    return from_file(user_path(sweep), optional_path(dir), overrides or {}, address)


def path_or_frame(rows: object, name: str) -> "Path | Frame":
    """Convert the argument `name`, which is a path, a data frame, a data set, or some texts."""
    from shiftsweep.infra.tables.frames import Frame, is_frame

    if isinstance(rows, str | PathLike):
        return user_path(rows)
    return Frame(rows, name) if is_frame(rows) else Frame.of_texts(rows, name)


def optional_path(path: AnyPath | None) -> Path | None:
    return None if path is None else user_path(path)


def optional_text(path: AnyPath | None) -> str | None:
    return None if path is None else str(path)


def as_yaml(overrides: Mapping[str, object] | None) -> dict[str, str]:
    """Return each value as it would be written after `--set`. A string is that already."""
    from shiftsweep.sweeps.config.dictionaries import YamlWriter

    return YamlWriter(takes_frames=False).overrides(overrides or {})
