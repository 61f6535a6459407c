"""The options of `estimate`, and the steps that it takes for both files and sweeps."""

import inspect
import json
import math
import runpy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shiftsweep.analysis.embedding import Embedding
from shiftsweep.analysis.estimates import slices
from shiftsweep.analysis.estimates.density_ratios import (
    LEAST_ROWS,
    MOST_ROWS,
    NO_RATIOS,
    Ratios,
    density_ratios,
)
from shiftsweep.analysis.estimates.estimate import Options
from shiftsweep.analysis.estimates.sides import Side
from shiftsweep.infra.errors import InputError, first_line
from shiftsweep.infra.tables.decoding import read_document

_LEAST_RESAMPLES, _MOST_RESAMPLES = 50, 100_000
_MOST_FEATURES = 1000

Texts = Callable[[], tuple[Sequence[str], Sequence[str]]]  # It reads the source's and the target's.


@dataclass(frozen=True)
class EstimateOptions:
    columns: Sequence[str]
    rules: Mapping[str, slices.Rule]
    edges: Sequence[str]
    noise: Any
    options: Options
    embedding: str | None

    def __post_init__(self) -> None:
        resamples, ridge = self.options.resamples, self.options.ridge
        if resamples and not _LEAST_RESAMPLES <= resamples <= _MOST_RESAMPLES:
            raise InputError(f"--resamples is {resamples}, but must be 0, or from 50 to 100,000.")
        if not 0 <= ridge < math.inf:
            raise InputError(f"--ridge is {ridge}, but must be 0 or more.")

    def embedder(self) -> Embedding:
        try:
            return Embedding(self.embedding)
        except InputError as error:
            raise InputError(
                f"{error} With `--embedding none`, the other estimators run without it."
            ) from error

    def sliced(
        self, source: Side, target: Side, texts: Texts, by_class: bool = True
    ) -> tuple[slices.Slices, Options]:
        """Return the user's slices, or else those of predicted class and entropy, and their options."""
        by_name = slices.rule_slices(self.rules, *texts()) if self.rules else {}
        for column in self.columns:
            by_name |= slices.column_slices(column, source.table, target.table)
        by_name = by_name or slices.default_slices(source, target, by_class)
        noise = slices.noise_among(self.noise, list(by_name))
        edges = slices.edges_among(self.edges, list(by_name), list(noise))
        if len(by_name) + len(edges) > _MOST_FEATURES:
            raise InputError(f"There are over {_MOST_FEATURES:,} slices and edges. Use fewer.")
        return by_name, replace(self.options, edges=edges, noise=noise, by_class=by_class)


def feature_weights(sizes: Sequence[int], features: Callable[[int, Any], NDArray[Any]]) -> Ratios:
    """Return density ratios for a sample of the rows. `features` takes a side and its rows."""
    if min(sizes) < LEAST_ROWS:
        return NO_RATIOS
    rows = [np.sort(np.random.default_rng(0).permutation(size)[:MOST_ROWS]) for size in sizes]
    sampled, unsupported_share = density_ratios(
        *(features(side, rows[side]).astype(float) for side in (0, 1))
    )
    spread = {
        name: None if ratios is None else np.bincount(rows[0], ratios, sizes[0]).astype(float)
        for name, ratios in sampled.items()
    }
    return Ratios(spread, unsupported_share)


def read_rules(patterns: Sequence[str], functions: Path | None) -> dict[str, slices.Rule]:
    named: list[tuple[str, slices.Rule]] = []
    for written in patterns:
        name, _, pattern = written.partition("=")
        if not (name.strip() and pattern):
            raise InputError(f"--regex is {written}, but needs a name. Write NAME=PATTERN.")
        named.append((name.strip(), pattern))
    if functions:
        try:
            defined = runpy.run_path(str(functions), run_name="slices")
        except Exception as error:  # The user's code may raise anything.
            raise InputError(f"{functions} does not load ({first_line(error)}). Correct it.") from error
        routines = [
            (name, value)
            for name, value in defined.items()
            if inspect.isroutine(value) and value.__module__ == "slices" and not name.startswith("_")
        ]
        if not routines:
            raise InputError(
                f"{functions} defines no function. Write one for each slice, which takes a text."
            )
        named += routines
    if len(rules := dict(named)) < len(named):
        raise InputError("Two slices of --regex and --functions have one name. Rename one.")
    return rules


def read_noise(path: Path) -> Any:
    try:
        return json.loads(read_document(path, None).text)
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path} does not read as JSON ({first_line(error)}). Correct it.") from None
