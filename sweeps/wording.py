"""Formatting hyperparameters, durations, sizes and scores as short texts."""

import json
from collections.abc import Mapping, Sequence
from typing import Any


def value_text(value: object, exact: bool = False) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return ", ".join(value_text(item, exact) for item in value) or "[]"
    if isinstance(value, float) and not exact:
        return f"{value:.3g}"
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def settings_line(params: Mapping[str, Any], names: Sequence[str]) -> str:
    return " ".join(f"{name}={value_text(params[name])}" for name in names if name in params)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{max(count / 1e6, 1):.0f} MB"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def joined(items: Sequence[str]) -> str:
    """Return a list as a sentence has it, such as `a, b and c`."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def capitalised(text: str) -> str:
    """Capitalise the first letter and, unlike `str.capitalize`, leave the rest alone."""
    return text[:1].upper() + text[1:]


def score_text(value: float | None) -> str:
    if value is None:
        return ""
    if abs(value) >= 1e7:
        return f"{value:.2e}"
    return f"{value:.4f}" if abs(value) < 10 else f"{value:.2f}"


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def with_interval(estimate: Mapping[str, Any]) -> str:
    ends = "" if estimate["low"] is None else f" ({figure(estimate['low'])} to {figure(estimate['high'])})"
    return figure(estimate["value"]) + ends
