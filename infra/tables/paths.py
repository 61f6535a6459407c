"""Dotted paths into cells that hold objects, such as `data.text`."""

from collections.abc import Sequence

from shiftsweep.infra.names import fold


def value_at(value: object, keys: Sequence[str]) -> object:
    """Follow the keys, or return None. In a list, a number is a position and a name applies to each item."""
    if not keys:
        return value
    key, *rest = keys
    if isinstance(value, dict):
        matches = [inner for name, inner in value.items() if fold(name) == fold(key)]
        return value_at(value.get(key, matches[0]), rest) if matches else None
    if not isinstance(value, list):
        return None
    if key.isdecimal():
        return value_at(value[int(key)], rest) if int(key) < len(value) else None
    values: list[object] = []
    for item in value:
        inner = value_at(item, keys)
        if inner is not None:
            values += inner if isinstance(inner, list) else [inner]
    return values or None


def paths_in(name: str, value: object) -> list[str]:
    """Return the path of everything inside a value, or just `name` if it holds no object."""
    if isinstance(value, list) and value:
        return paths_in(name, value[0])
    if isinstance(value, dict) and value:
        return [path for key, inner in value.items() for path in paths_in(f"{name}.{key}", inner)]
    return [name]
