"""Token classification outside its trials. The entities' types are the classes."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from shiftsweep.analysis.entities import ENTITIES
from shiftsweep.analysis.metrics.sets import ENTITY_METRICS
from shiftsweep.infra.errors import InputError, listed, suggest
from shiftsweep.infra.names import TAG, tidy
from shiftsweep.infra.tables import Table
from shiftsweep.sweeps.config.document import Document
from shiftsweep.sweeps.config.spec import Spec
from shiftsweep.sweeps.data.columns import LABEL_STUDIO_TEXTS, USUAL_TEXTS, ColumnPicker
from shiftsweep.sweeps.data.corpus import Corpus
from shiftsweep.sweeps.data.reading import Reading, ReadRow
from shiftsweep.sweeps.data.splitting import Row
from shiftsweep.sweeps.tasks.base import TaskSpec
from shiftsweep.sweeps.tasks.classification.classes import checked_classes, is_typo
from shiftsweep.sweeps.tasks.token_classification.rows import cuts_a_word, entities_of, read_rows, read_sample
from shiftsweep.trainables.tasks.classes import Classes

if TYPE_CHECKING:
    from shiftsweep.trainables.tasks.token_classification.task import TokenClassification

_TOKENS = ("tokens", "words")
_TAGS = (("ner_tags", "ner"), ("tags",), ("entities", "ents", "spans"), ("labels", "label"), ("annotations",))
_FEW_ENTITIES = 10  # Of so few, most can cut a word by chance.


class TokenClassificationSpec(TaskSpec):
    roles = ("tokens", "text", "tags")
    label_role = "tags"
    list_roles = ("tokens",)
    usual_names = (*_TOKENS, *USUAL_TEXTS, *chain(*_TAGS))
    refused_keys = ("balance",)
    reads_conll = True
    text_columns = ("text",)
    prediction_column = ("prediction", ENTITIES)
    truncates_texts = False
    pipeline_tag, auto_class = "token-classification", "AutoModelForTokenClassification"
    sample_metrics = ENTITY_METRICS
    sample_advice = 'spans, as in [[0, 5, "TYPE"]], or [] if there is no entity. The types are'

    def __init__(self) -> None:
        self._rows: dict[tuple[str, str], list[Row | str]] = {}

    @property
    def task_class(self) -> "type[TokenClassification]":
        from shiftsweep.trainables.tasks.token_classification.task import TokenClassification

        return TokenClassification

    def choose_columns(self, picker: ColumnPicker, labelled: bool) -> None:
        has_tokens = "text" not in picker.chosen and picker.pick("tokens", _TOKENS)
        if has_tokens:
            picker.pick("text", ["text"])
        else:
            picker.require("text", USUAL_TEXTS, LABEL_STUDIO_TEXTS)
        if labelled:
            picker.require("tags", *_TAGS)

    def suits(self, reading: Reading) -> bool:
        return any(entities_of(row) for row in read_rows(reading))

    def settle_classes(
        self, document: Document, spec: Spec, readings: Sequence[Reading], head_classes: list[str] | None
    ) -> Classes:
        for reading in readings:
            with document.blaming("domains", reading.domain, reading.key):
                self._rows[reading.domain, reading.key] = list(read_rows(reading))
        merges = {name: domain.merge for name, domain in spec.domains.items() if domain.merge}
        names = _types_among(spec.labels or []) or head_classes or self._trained_types(merges)
        if not names:
            raise document.error(
                ("labels",), "is missing, and no training row has an entity. List the types."
            )
        classes = checked_classes(document, names, merges)
        for reading in readings:
            with document.blaming("domains", reading.domain, reading.key):
                _name_types(reading.table, self._rows[reading.domain, reading.key], classes, reading.domain)
        return classes

    def _trained_types(self, merges: Mapping[str, Mapping[str, Sequence[str]]]) -> list[str]:
        """Return the training rows' types. A mistyped one is left out, so that its place is reported."""
        types: dict[str, str] = {}
        counts: Counter[str] = Counter()
        for (domain, key), rows in self._rows.items():
            merge = {tidy(name): parts for name, parts in merges.get(domain, {}).items()}
            for entity in chain.from_iterable(map(entities_of, rows)) if key in ("train", "data") else ():
                for name in merge.get(tidy(entity["type"]), [entity["type"]]):
                    types.setdefault(tidy(name), name)
                    counts[tidy(name)] += 1
        return [types[key] for key in sorted(types) if not is_typo(key, counts)]

    def rows(self, reading: Reading, notices: list[str]) -> Iterator[ReadRow]:
        rows, total, cutting = self._rows.pop((reading.domain, reading.key)), 0, 0
        for row in rows:
            if not isinstance(row, str) and row.cells:
                words = {key: set(row.cells[key]) for key in ("starts", "ends")}
                total += len(entities_of(row))
                cutting += sum(cuts_a_word(entity, words) for entity in entities_of(row))
        if cutting > max(total / 2, _FEW_ENTITIES):
            raise InputError(
                f"{cutting:,} of the {total:,} spans in {reading.table.source} start or end inside a word. "
                "Count a span in characters, from its first to just after its last."
            )
        if cutting:
            notices.append(
                f"{reading.key}/{reading.domain}: entities that start or end inside a word: {cutting:,}. "
                "They are trained as whole words, and scored as missed."
            )
        yield from enumerate(rows)

    def sample_labels(
        self, table: Table, rows: Sequence[Mapping[str, Any]], classes: Sequence[str]
    ) -> list[Any]:
        labelled = list(read_sample(table, rows))
        _name_types(table, labelled, Classes(classes), "")
        return [None if isinstance(row, str) else entities_of(row) for row in labelled]

    def prediction_schema(self, classes: Sequence[str]) -> pa.Schema:
        return super().prediction_schema([])

    def truths(self, rows: pa.Table) -> list[str]:
        """Return the exact text too, since the entities count its characters."""
        return [repr(row) for row in rows.select(["text", "label"]).to_pylist()]

    def create_task(self, corpus: Corpus) -> "TokenClassification":
        return self.task_class(corpus.classes)


def _types_among(labels: Sequence[str]) -> list[str]:
    """Return the types that `labels` lists, which may also be written as all their tags."""
    matches = [TAG.fullmatch(label) for label in labels]
    if all(matches):
        return list(dict.fromkeys(match["type"] for match in matches if match and match["type"]))
    return [label for label in labels if label.upper() != "O"]


def _name_types(table: Table, rows: Sequence[Row | str], classes: Classes, domain: str) -> None:
    """Spell each entity's type as the sweep does, in place."""
    by_key = dict(zip(map(tidy, classes.names), classes.names_in(domain), strict=True))
    by_key |= {tidy(name): name for name in classes.names_in(domain)}
    unknown: dict[str, str] = {}
    for index, row in enumerate(rows):
        for entity in entities_of(row):
            if tidy(entity["type"]) in by_key:
                entity["type"] = by_key[tidy(entity["type"])]
            elif not isinstance(row, str) and row.cells:
                word = bisect_right(row.cells["ends"], entity["start"])
                unknown.setdefault(entity["type"], table.place(index, word))
    for name, place in unknown.items():
        others = f" Nor are {listed(list(unknown)[1:], most=20)}." if len(unknown) > 1 else ""
        raise InputError(
            f"{place}: {name!r} is no type of this sweep.{others} {suggest(name, by_key.values())} "
            f"Or list it in `labels`, or map it to a type or to O, as in `label_map: {{{name}: O}}`."
        )
