"""Finding the test rows that sweeps share, by their content, and each run's predictions on them."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.names import tidy
from shiftsweep.sweeps.commands.recipe_runs import RecipeRuns, classes_of
from shiftsweep.sweeps.data.corpus import Part
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.sweeps.store.snapshot import load_rows
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.sweeps.wording import counted
from shiftsweep.trainables.config import predictions_file

Place = tuple[str, int]  # A test domain, and a row's position in it.
Content = tuple[str, Hashable]  # The key of a row's text, and what is true of it.


@dataclass
class Entrant:
    """A sweep with its best recipe."""

    name: str
    sweep: Sweep
    recipe: RecipeRuns
    renamed: dict[str, str] = field(default_factory=dict)  # These are the first sweep's names of its classes.

    def parts(self, split: str) -> list[Part]:
        return [
            Part(split, part.domain, load_rows(self.sweep.folder, part.fingerprint), "")
            for part in self.sweep.manifest.data.parts
            if part.split == split
        ]

    @cached_property
    def tests(self) -> dict[str, Part]:
        """The test splits, except any that `evaluate` has added and could not score these runs on."""
        added, storage = self.sweep.manifest.added_tests, self.recipe.storage
        tests = {}
        for part in self.parts("test"):
            files = [predictions_file(run.number, "test", part.domain) for run in self.recipe.runs]
            if part.domain not in added or all(map(storage.has, files)):
                tests[part.domain] = part
        return tests

    def keys(self, part: Part) -> Iterable[str]:
        return part.example_keys(self.sweep.task_spec.row_class)

    def contents(self, part: Part) -> Iterable[Content]:
        truths = self.sweep.task_spec.truths(part.rows)
        if self.renamed:
            truths = [self.renamed[str(label)] for label in truths]
        return zip(self.keys(part), truths, strict=True)

    def classes(self, domain: str) -> set[str]:
        return {self.renamed.get(name, name) for name in classes_of(self.sweep).names_in(domain)}

    def seen(self) -> Iterable[str]:
        """Yield the keys of the rows that the sweep has trained or selected on."""
        sources = {domain for record in self.sweep.completed for domain in record.trained_on}
        trained = [part for part in self.parts("train") if part.domain in {*sources, *self.recipe.trained_on}]
        for part in (*trained, *self.parts("validation")):
            yield from self.keys(part)

    def predictions(self, run: TrialRecord, places: Sequence[Place]) -> pa.Table:
        """Return a run's predictions at these places, with the first sweep's names for the classes."""
        tables, starts, start = [], {}, 0
        for domain in dict.fromkeys(domain for domain, _ in places):
            table = self.recipe.predictions(run, "test", domain)
            if table["row_id"].to_pylist() != self.tests[domain].rows["row_id"].to_pylist():
                raise InputError(
                    f"The predictions of {self.name} on test/{domain} are not of that split's rows. "
                    "Restore the sweep's files from a copy."
                )
            tables.append(self._with_first_names(table))
            starts[domain], start = start, start + len(table)
        table = pa.concat_tables(tables, promote_options="permissive")
        return table.take([starts[domain] + index for domain, index in places])

    def _with_first_names(self, table: pa.Table) -> pa.Table:
        if all(old == new for old, new in self.renamed.items()):
            return table
        for column in ("prediction", "label"):
            names = [self.renamed.get(name, name) for name in table[column].to_pylist()]
            table = table.set_column(table.column_names.index(column), column, [names])
        columns = {f"prob_{old}": f"prob_{new}" for old, new in self.renamed.items()}
        return table.rename_columns([columns.get(name, name) for name in table.column_names])


@dataclass(frozen=True)
class SharedRows:
    """The rows of one of the first sweep's test domains that all the sweeps have."""

    domain: str
    places: Sequence[Sequence[Place]]  # Each sweep has a place for each row.

    def domains_in(self, sweep: int) -> list[str]:
        return list(dict.fromkeys(domain for domain, _ in self.places[sweep]))

    def clusters(self, first: Entrant) -> np.typing.NDArray[np.int64]:
        rows = first.tests[self.domain].rows.take([index for _, index in self.places[0]])
        return first.sweep.task_spec.clusters(rows)


def shared_rows(entrants: Sequence[Entrant], notices: list[str]) -> list[SharedRows]:
    first, *others = entrants
    for other in others if first.sweep.predicts_classes else ():
        other.renamed = _class_names(first, other)
        if changed := [f"{old} as {new}" for old, new in other.renamed.items() if tidy(old) != tidy(new)]:
            notices.append(
                f"The classes of {other.name} are matched by the shared rows' labels: {listed(changed)}."
            )
    indexes = [_Index(other) for other in others]
    common = set.intersection(*(set(index.domains_of) for index in indexes))
    seen = {key for entrant in entrants for key in entrant.seen() if key in common}

    shared, used = [], set[str]()
    for domain, part in first.tests.items():
        rows = [(row, content) for row, content in enumerate(first.contents(part)) if content[0] in common]
        left_out = Counter[str]()
        left_out["that a sweep has trained or selected on"] = sum(key in seen for _, (key, _) in rows)
        left_out["that count in another domain"] = sum(key in used for _, (key, _) in rows)
        rows = [(row, content) for row, content in rows if content[0] not in seen and content[0] not in used]
        contents = [content for _, content in rows]
        relabelled = [
            key for key, truth in contents if any((key, truth) not in index.places for index in indexes)
        ]
        if any(index.classes_differ(key, first.classes(domain)) for key in relabelled for index in indexes):
            # The rows whose labels still agree would be those of only some of the classes.
            notices.append(f"{domain} is left out, as the sweeps divide its rows into different classes.")
            continue
        left_out["on whose label the sweeps differ"] = len(relabelled)
        by_sweep: list[Sequence[Place | None]] = [
            [(domain, row) for row, _ in rows],
            *(index.find(contents, domain) for index in indexes),
        ]
        matched = [row for row in range(len(rows)) if all(places[row] for places in by_sweep)]
        if counts := [f"{counted(count, 'row')} {why}" for why, count in left_out.items() if count]:
            notices.append(f"Left out of {domain}: {listed(counts)}.")
        if matched:
            used.update(contents[row][0] for row in matched)
            kept = [[place for row in matched if (place := places[row])] for places in by_sweep]
            shared.append(SharedRows(domain, kept))
    return shared


class _Index:
    """A sweep's test rows by their content."""

    def __init__(self, entrant: Entrant) -> None:
        self.places: dict[Content, list[Place]] = defaultdict(list)
        self.domains_of: dict[str, set[str]] = defaultdict(set)
        self._classes = {domain: entrant.classes(domain) for domain in entrant.tests}
        for domain, part in entrant.tests.items():
            for row, content in enumerate(entrant.contents(part)):
                self.places[content].append((domain, row))
                self.domains_of[content[0]].add(domain)

    def classes_differ(self, key: str, classes: set[str]) -> bool:
        return all(self._classes[domain] != classes for domain in self.domains_of[key])

    def find(self, contents: Sequence[Content], name: str) -> list[Place | None]:
        """Give each row a place of its own, preferably in the domain that has most of these rows."""
        overlap = Counter(domain for key, _ in contents for domain in self.domains_of[key])
        free = {
            content: sorted(
                self.places.get(content, []), key=lambda place: (overlap[place[0]], place[0] == name)
            )
            for content in set(contents)
        }
        return [free[content].pop() if free[content] else None for content in contents]


def _class_names(first: Entrant, other: Entrant) -> dict[str, str]:
    """Return the first sweep's name for each class of the other.

    Classes match by name. One without a namesake matches the one that exactly its shared rows have.
    """
    firsts = {tidy(name): name for name in classes_of(first.sweep).with_merged_names()}
    names = {name: firsts.get(tidy(name), name) for name in classes_of(other.sweep).with_merged_names()}
    if set(names.values()) <= set(firsts.values()):
        return names
    first_labels, other_labels = _labels(first), _labels(other)
    pairs = {(label, first_labels[key]) for key, label in other_labels.items() if key in first_labels}
    own_uses, first_uses = Counter(own for own, _ in pairs), Counter(name for _, name in pairs)
    taken = set(names.values())
    for own, name in pairs:
        if tidy(own) not in firsts and name not in taken and own_uses[own] == first_uses[name] == 1:
            names[own] = name
    return names


def _labels(entrant: Entrant) -> dict[str, str]:
    """Return the label of each test text that has only one."""
    labels = defaultdict(set)
    for part in entrant.tests.values():
        for key, label in zip(entrant.keys(part), part.rows["label"].to_pylist(), strict=True):
            labels[key].add(label)
    return {key: names.pop() for key, names in labels.items() if len(names) == 1}
