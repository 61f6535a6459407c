"""What differs between sweeps, in their data and in the settings of their best recipes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from shiftsweep.sweeps.commands.compare.matching import Entrant
from shiftsweep.sweeps.config.space import hashable
from shiftsweep.sweeps.result_types import Json


def differing_settings(entrants: Sequence[Entrant]) -> list[Json]:
    """Return each setting that differs, with its value in each sweep, which is None if it has none."""
    by_sweep = [_settings(entrant) for entrant in entrants]
    differences = []
    for name in dict.fromkeys(name for settings in by_sweep for name in settings):
        values = [settings.get(name) for settings in by_sweep]
        if len(set(map(hashable, values))) > 1:
            differences.append({"name": name, "values": values})
    return differences


def differing_data(entrants: Sequence[Entrant]) -> list[Json]:
    """Return each split whose rows differ in content. Neither their order nor their domains' names count."""
    differences = []
    for split in ("train", "validation", "test", "unlabelled"):
        sizes, contents = [], []
        for entrant in entrants:
            used = {"train": entrant.recipe.trained_on, "unlabelled": entrant.recipe.runs[0].adapted_to}
            parts = [part for part in entrant.parts(split) if part.domain in used.get(split, [part.domain])]
            sizes.append({part.domain: len(part.rows) for part in parts})
            rows_of = entrant.keys if split == "unlabelled" else entrant.contents
            contents.append(Counter(hash(row) for part in parts for row in rows_of(part)))
        if any(rows != contents[0] for rows in contents):
            in_first = [(rows & contents[0]).total() for rows in contents]
            differences.append({"split": split, "rows": sizes, "also_in_first": in_first})
    return differences


def _settings(entrant: Entrant) -> Mapping[str, Any]:
    sweep, params = entrant.sweep, dict(entrant.recipe.params)
    model, search = sweep.manifest.models[params["model"]], sweep.config.search
    # Two folders of one name may hold different models.
    settings = {
        "model": params.pop("model"),
        "model's fingerprint": (model.revision or model.fingerprint)[:8],
    }
    settings |= params | {"labels": sweep.config.labels, "merge": sweep.manifest.data.merges or None}
    settings |= {"search.objective": search.objective, "search.select_on": search.select_on}
    return settings | {"trials": len(sweep.ledger.records)}
