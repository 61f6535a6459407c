"""Dividing each domain's usable rows into splits, of which no two share an example."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.sweeps.config.document import Document
from shiftsweep.sweeps.config.spec import SPLITS
from shiftsweep.sweeps.data import splitting
from shiftsweep.sweeps.data.reading import Reading
from shiftsweep.sweeps.data.splitting import Row

_HELD_OUT_SHARE = 0.1
_MOST_HELD_OUT = 2000
# Every source weighs the same in the objective, so a few noisy rows could decide the best trial.
_LEAST_HELD_OUT = 50
_LEAST_TO_HOLD_OUT_FROM = 4 * _LEAST_HELD_OUT


@dataclass
class Portion:
    """The rows of one file that go to one split of one domain."""

    reading: Reading
    domain: str
    split: str
    rows: list[Row]
    usable: int  # This counts the domain's rows in that file.

    @property
    def name(self) -> str:
        return f"{self.split}/{self.domain}"

    def balance(self) -> None:
        spec = self.reading.spec
        self.rows = splitting.down_sample(self.rows, None, spec.balance, spec.seed)

    def sample(self, least: int = 0) -> None:
        spec = self.reading.spec
        limit = spec.limit and max(spec.limit, least)
        self.rows = splitting.down_sample(self.rows, limit, spec.balance, spec.seed)


def divide(
    document: Document,
    given: Sequence[Portion],
    sources: Collection[str],
    to_validate: Sequence[Collection[str]],
    notices: list[str],
) -> list[Portion]:
    """Split and sample the portions. Those of `data` arrive as `train`.

    A test split keeps its size, so an example that it shares is left out of validation and training.
    `sources` are the domains that a trial may train on. Each set in `to_validate` gets a validation split
    for at least one of its domains, however small they are.
    """
    train, validation, test, unlabelled = ([p for p in given if p.split == split] for split in SPLITS)
    for portion in train:
        portion.balance()  # This comes first, or it could cut the held-out rows down to a few.
    sizes = {portion.domain: len(portion.rows) for portion in train}
    whole = [portion for portion in train if portion.reading.key == "data"]
    test += _move_rows(whole, "test", {name: _HELD_OUT_SHARE * size for name, size in sizes.items()})
    for portion in test + unlabelled:
        portion.sample()

    replaceable = {portion.reading.domain for portion in train}
    validation = _drop_shared(document, validation, test, notices, may_vanish=replaceable)
    for portion in validation:
        portion.sample()
    train = _drop_shared(document, train, test + validation, notices)

    held_out = _hold_out_validation(document, train, validation, sources, to_validate, notices)
    for portion in held_out:
        portion.sample(least=_LEAST_HELD_OUT)
    if len(train) > 1:  # A domain's held-out texts can only be in the other domains.
        train = _drop_shared(document, train, held_out, notices)
    for portion in train:
        portion.sample()

    order = {(p.reading.key, p.domain): index for index, p in enumerate(given)}
    portions = [*train, *validation, *held_out, *test, *unlabelled]
    return sorted(portions, key=lambda portion: order[portion.reading.key, portion.domain])


def _hold_out_validation(
    document: Document,
    train: Sequence[Portion],
    validation: Sequence[Portion],
    sources: Collection[str],
    to_validate: Sequence[Collection[str]],
    notices: list[str],
) -> list[Portion]:
    """Take validation rows out of the train splits that lack them, except out of small ones."""
    validated = {portion.domain for portion in validation}
    lacking = [portion for portion in train if portion.domain not in validated]
    if not lacking:
        return []
    largest = max((len(portion.rows) for portion in lacking if portion.domain in sources), default=0)
    has_given = not validated.isdisjoint(sources)
    if has_given or largest >= _LEAST_TO_HOLD_OUT_FROM:
        least_rows, least_size = float(_LEAST_TO_HOLD_OUT_FROM), _LEAST_HELD_OUT
    else:  # Every source is small, but some rows must choose the best trial.
        least_rows, least_size = largest / 3, 0
    chosen = [portion for portion in lacking if len(portion.rows) >= least_rows]
    sizes = {portion.domain: max(_validation_size(portion), least_size) for portion in chosen}
    for domains in to_validate:
        candidates = [portion for portion in lacking if portion.domain in domains]
        if candidates and validated.isdisjoint(domains) and sizes.keys().isdisjoint(domains):
            portion = max(candidates, key=lambda portion: len(portion.rows))
            sizes[portion.domain] = len(portion.rows) * _LEAST_HELD_OUT / _LEAST_TO_HOLD_OUT_FROM
            chosen.append(portion)
    held_out = _move_rows(chosen, "validation", sizes)
    if not (held_out or has_given) and largest:
        first = next(portion for portion in lacking if portion.domain in sources)
        with document.blaming("domains", first.reading.domain, first.reading.key):
            raise InputError(
                f"{first.domain} has too few different texts to hold any out for validation. "
                "Add rows, or give each split its own file."
            )
    validated |= {portion.domain for portion in held_out}
    if small := [portion.domain for portion in lacking if portion.domain not in validated]:
        notices.append(
            f"Too small to hold out validation rows, and trained on whole: {listed(small, most=5)}."
        )
    return held_out


def _validation_size(portion: Portion) -> float:
    if portion.reading.key == "data":  # It takes as many as its test split has taken.
        return len(portion.rows) * _HELD_OUT_SHARE / (1 - _HELD_OUT_SHARE)
    return min(len(portion.rows) * _HELD_OUT_SHARE, _MOST_HELD_OUT)


def _move_rows(portions: Sequence[Portion], split: str, sizes: Mapping[str, float]) -> list[Portion]:
    """Move rows of each portion to a new one. The domains of one file are split together."""
    taken = []
    for of_file in _by_file(portions):
        rows = {portion.domain: portion.rows for portion in of_file}
        splits = splitting.take_out(rows, {name: sizes[name] for name in rows}, of_file[0].reading.spec.seed)
        for portion in of_file:
            portion.rows, moved = splits[portion.domain]
            if moved:
                taken.append(replace(portion, split=split, rows=moved))
    return taken


def _drop_shared(
    document: Document,
    portions: Sequence[Portion],
    scored: Sequence[Portion],
    notices: list[str],
    may_vanish: Collection[str] = (),
) -> list[Portion]:
    """Leave the examples of `scored` out of `portions`, and return those that still have rows."""
    if not (portions and scored):
        return list(portions)
    scored_in = {row.example_key(): portion.name for portion in reversed(scored) for row in portion.rows}
    for of_file in _by_file(portions):
        shared: Counter[str] = Counter()
        for portion in of_file:
            conflicts = [scored_in.get(row.example_key()) for row in portion.rows]
            shared.update(filter(None, conflicts))
            portion.rows = [
                row for row, conflict in zip(portion.rows, conflicts, strict=True) if not conflict
            ]
        if not shared:
            continue
        reading, others = of_file[0].reading, listed(sorted(shared), most=5)
        if not any(portion.rows for portion in of_file) and reading.domain not in may_vanish:
            with document.blaming("domains", reading.domain, reading.key):
                raise InputError(
                    f"every text of {reading.table.source} is also in {others}, so none is left for this "
                    "split. Remove one of the two splits, or replace both with `data`, which splits one file."
                )
        notices.append(
            f"{of_file[0].split}/{reading.domain}: rows left out: {shared.total():,} also in {others}."
        )
    return [portion for portion in portions if portion.rows]


def _by_file(portions: Iterable[Portion]) -> list[list[Portion]]:
    by_file = defaultdict(list)
    for portion in portions:
        by_file[portion.reading.domain, portion.reading.key].append(portion)
    return list(by_file.values())
