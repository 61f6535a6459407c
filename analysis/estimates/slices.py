"""Slices of the source and the target: +1 for a row inside one, -1 outside, and 0 if it abstains."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from shiftsweep.analysis.estimates.mandoline import Edge, Noise
from shiftsweep.analysis.estimates.sides import Side
from shiftsweep.infra.errors import InputError, first_line, listed, suggest
from shiftsweep.infra.names import fold, tidy
from shiftsweep.infra.tables import Table

Signs = NDArray[np.int8]
Slices = dict[str, tuple[Signs, Signs]]  # This maps a name to the source's and the target's signs.
Rule = str | Callable[[str], object]  # A rule is a regular expression or a function of the text.

_BUCKETS = 6
_MAX_CATEGORIES = 50
_MUCH_BEYOND = 0.1
_SIGNS = {"1": 1, "true": 1, "yes": 1, "-1": -1, "false": -1, "no": -1, "": 0}
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|")


def default_slices(source: Side, target: Side, by_class: bool) -> Slices:
    if source.classes and target.classes:
        entropies = _buckets("entropy", *(entr(side.p_NC).sum(axis=1) for side in (source, target)))
        predicted = [side.p_NC.argmax(axis=1) for side in (source, target)]
        names = [f"predicts {name}" for name in source.classes] if by_class else []
        return _one_hot(names, *predicted) | entropies
    if source.confidence_N is not None and target.confidence_N is not None:
        return _buckets("confidence", source.confidence_N, target.confidence_N)
    return {}


def column_slices(column: str, source: Table, target: Table) -> Slices:
    """Slice by a column. A flag is one slice, numbers are cut into buckets, and other values are one each."""
    for table in (source, target):
        if not table.find(column):
            raise InputError(
                f"{table.source} has no column {column!r} to slice by. {suggest(column, table.names)}"
            )
    (source_cells, source_N), (target_cells, target_M) = source.distinct(column), target.distinct(column)
    keys = [list(map(tidy, cells)) for cells in (source_cells, target_cells)]
    values = sorted({*keys[0], *keys[1]})
    # Both files decide what 0 means, so it cannot mean two things.
    codes = _SIGNS | {"0": 0 if "-1" in values else -1}
    if codes.keys() >= set(values):
        source_signs, target_signs = (
            np.array([codes[key] for key in side_keys], np.int8) for side_keys in keys
        )
        return {column: (source_signs[source_N], target_signs[target_M])}
    if len(values) > _BUCKETS and all(map(_NUMBER.fullmatch, values)):
        return _numeric(column, source.numbers(column), target.numbers(column))
    if len(values) > _MAX_CATEGORIES:
        raise InputError(f"{column!r} has over {_MAX_CATEGORIES} different values to slice by. Group them.")
    source_codes, target_codes = (np.array([values.index(key) for key in side_keys]) for side_keys in keys)
    return _one_hot([f"{column}={value}" for value in values], source_codes[source_N], target_codes[target_M])


def rule_slices(rules: Mapping[str, Rule], source: Sequence[str], target: Sequence[str]) -> Slices:
    """Slice by rules on the text. A function abstains by returning None."""
    slices = {}
    for name, rule in rules.items():
        try:
            slices[name] = _apply_rule(rule, source), _apply_rule(rule, target)
        except Exception as error:  # The user's code may raise anything.
            raise InputError(f"The slice {name} fails with {first_line(error)}. Correct it.") from error
    return slices


def edges_among(written: Sequence[str], names: Sequence[str], noisy: Sequence[int]) -> list[Edge]:
    edges: set[Edge] = set()
    for edge in written:
        ends = [_members(end, names, "--edges") for end in edge.split(":")]
        if len(ends) != 2 or set(ends[0]) & set(ends[1]):
            raise InputError(f"--edges has {edge}, but an edge joins two slices. Write a:b.")
        edges |= {(min(one, other), max(one, other)) for one in ends[0] for other in ends[1]}
    for index in {index for edge in edges if set(edge) & set(noisy) for index in edge}:
        if sum(index in edge for edge in edges) > 1:
            problem = f"{names[index]} is noisy or joined to a noisy slice, so it can have one edge."
            raise InputError(f"{problem} Remove the rest.")
    return sorted(edges)


def noise_among(tables: Any, names: Sequence[str]) -> dict[int, Noise]:
    """Read each named slice's `source` and `target` tables of P(true value given observed value)."""
    rule = (
        "a `source` and a `target` table of 2 rows (truly -1, +1) and 3 columns (seen as -1, 0, +1) "
        "that each sum to 1"
    )
    if not isinstance(tables, Mapping):
        raise InputError(f"--noise must give each noisy slice's name {rule}.")
    noise: dict[int, Noise] = {}
    for name, by_side in tables.items():
        try:
            both = np.array([by_side["source"], by_side["target"]], float)
        except (KeyError, TypeError, ValueError):
            both = np.empty(0)
        if both.shape != (2, 2, 3) or both.min() < 0 or not np.allclose(both.sum(axis=1), 1, atol=0.011):
            raise InputError(f"--noise: {name} needs {rule}.")
        positive = (both[:, 1] / both.sum(axis=1)).tolist()
        noise |= dict.fromkeys(_members(name, names, "--noise"), (positive[0], positive[1]))
    return noise


def _members(written: str, names: Sequence[str], flag: str) -> list[int]:
    """Return the indices of the slices with a name. A column's name stands for all its slices."""
    key = fold(written)
    columns = [re.split("[=:]", name)[0] for name in names]
    members = [index for index, name in enumerate(names) if key in (fold(name), fold(columns[index]))]
    if not members:
        raise InputError(f"{flag} names {written}, which is no slice. The slices are: {listed(names)}.")
    return members


def _apply_rule(rule: Rule, texts: Sequence[str]) -> Signs:
    verdicts = [rule(text) if callable(rule) else bool(re.search(rule, text)) for text in texts]
    return np.array([_sign(verdict) for verdict in verdicts], np.int8)


def _sign(verdict: object) -> int:
    if verdict is None:
        return 0
    if not isinstance(verdict, bool | np.bool_):
        raise TypeError(f"it gave {verdict!r}, and not True, False or None")
    return 1 if verdict else -1


def _numeric(name: str, source_N: NDArray[Any], target_M: NDArray[Any]) -> Slices:
    """Return buckets, and a slice for any large part of the target that their open ends would hide."""
    known = source_N[np.isfinite(source_N)]
    beyond_M = (target_M < known.min(initial=np.inf)) | (target_M > known.max(initial=-np.inf))
    is_much = beyond_M.mean() > max(_MUCH_BEYOND, 10 / len(source_N))
    beyond = _one_hot([f"{name}: beyond the source"], np.ones(len(source_N)), ~beyond_M) if is_much else {}
    return _buckets(name, source_N, target_M) | beyond


def _buckets(name: str, source_N: NDArray[Any], target_M: NDArray[Any]) -> Slices:
    """Return buckets at the source's quantiles, with open ends, so that the source has rows in each."""
    known = source_N[np.isfinite(source_N)]
    levels = np.arange(1, _BUCKETS) / _BUCKETS
    cuts = np.unique(np.quantile(known, levels, method="lower")) if len(known) else known
    cuts = cuts[cuts < known.max(initial=-np.inf)]
    names = [f"{name}: {index + 1} of {len(cuts) + 1}" for index in range(len(cuts) + 1)]
    codes = [np.where(np.isnan(x), len(names), np.searchsorted(cuts, x)) for x in (source_N, target_M)]
    return _one_hot([*names, f"{name}: empty"], *codes)


def _one_hot(names: Sequence[str], source_N: NDArray[Any], target_M: NDArray[Any]) -> Slices:
    slices, yes, no = {}, np.int8(1), np.int8(-1)
    for code, name in enumerate(names):
        if code in source_N or code in target_M:
            slices[name] = np.where(source_N == code, yes, no), np.where(target_M == code, yes, no)
    return slices
