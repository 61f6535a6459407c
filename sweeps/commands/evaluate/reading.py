"""Reading a test split that comes after the search, as the sweep would have read it from the start."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.names import fold
from shiftsweep.infra.tables import Frame
from shiftsweep.sweeps.config.document import Document
from shiftsweep.sweeps.config.parsing import apply_overrides
from shiftsweep.sweeps.config.spec import ReadingKeys
from shiftsweep.sweeps.config.validation import validate
from shiftsweep.sweeps.data.corpus import Corpus, Part
from shiftsweep.sweeps.data.preparing import prepare_corpus
from shiftsweep.sweeps.data.reading import split_of
from shiftsweep.sweeps.exporting.input_rows import how_to_set, require_reading_keys
from shiftsweep.sweeps.store.sweep import Sweep

_KEYS = (*ReadingKeys.model_fields, "merge", "annotates", "domain_column")


def read_test(
    sweep: Sweep, corpus: Corpus, name: str, file: Path | Frame, overrides: Mapping[str, str]
) -> Corpus:
    """Return the file's rows, without those that the sweep has trained or selected on."""
    name = _known_spelling(name, [*sweep.config.domains, *corpus.domains])
    domain = _keys_of(name, sweep) | {"test": split_of(file)}
    config = sweep.config
    keys = {"name": config.name, "task": config.task, "model": "", "labels": config.labels}
    document = Document(str(file), keys | {"domains": {"new": domain}})
    require_reading_keys(overrides, _KEYS)
    # The domain gets its name afterwards, since a dot in that would split the keys.
    apply_overrides(document, {f"domains.new.{key}": value for key, value in overrides.items()})
    document.values["domains"] = {name: domain}
    try:
        test = prepare_corpus(document, validate(document), Path.cwd(), sweep.task_spec, None)
    except InputError as error:
        advice = f" Give such a key {how_to_set(is_frame=False)}."
        raise InputError(
            f"{error}{advice if any(f'`{key}' in str(error) for key in _KEYS) else ''}"
        ) from None
    parts = [
        replace(part, domain=_known_spelling(part.domain, corpus.domains), is_added=True)
        for part in test.parts
    ]
    has_pairs = ["text_pair" in rows.column_names for rows in (parts[0].rows, corpus.parts[0].rows)]
    if has_pairs[0] != has_pairs[1]:
        shapes = ["pairs of texts" if is_pair else "single texts" for is_pair in has_pairs]
        raise InputError(f"{file} has {shapes[0]}, but the sweep has {shapes[1]}. Check its columns.")
    test = sweep.task_spec.complete_test(replace(test, parts=parts), corpus)
    return _without_seen_rows(test, corpus, sweep)


def _known_spelling(name: str, domains: list[str] | tuple[str, ...]) -> str:
    return next((domain for domain in domains if fold(domain) == fold(name)), name.strip())


def _keys_of(name: str, sweep: Sweep) -> dict[str, Any]:
    """Return the keys that the sweep file has for all of a domain's splits."""
    domains = sweep.config.model_dump()["domains"]
    if name in domains:
        return {key: value for key, value in domains[name].items() if key in _KEYS}
    for owner, keys in domains.items():
        if keys.get("domain_column") and name.startswith(f"{owner}."):
            return {key: value for key, value in keys.items() if key in _KEYS and key != "domain_column"}
    return {}


def _without_seen_rows(test: Corpus, corpus: Corpus, sweep: Sweep) -> Corpus:
    """Leave out the test rows that training would have had to give up, had they been there from the start."""
    row_class = sweep.task_spec.row_class

    def keys_in(parts: list[Part]) -> set[int]:
        return {hash(key) for part in parts for key in part.example_keys(row_class)}

    seen = keys_in([part for part in corpus.parts if part.split in ("train", "validation")])
    adapted_to = {domain for record in sweep.completed for domain in record.adapted_to}
    if sweep.config.search.select_on == "unlabelled":
        adapted_to = set(corpus.domains)
    read = keys_in(corpus.parts_of("unlabelled", adapted_to))
    parts, notices = [], [notice for notice in test.notices if notice.startswith("test/")]
    for part in test.parts:
        keys = [hash(key) for key in part.example_keys(row_class)]
        is_new = np.array([key not in seen for key in keys])
        if not is_new.any():
            raise InputError(
                f"Every text of {part.name} is among the sweep's training or validation rows. Name a file "
                "of other texts."
            )
        if not is_new.all():
            notices.append(f"{part.name}: rows left out: {np.sum(~is_new):,} also in training or validation.")
        if count := sum(key in read and key not in seen for key in keys):
            notices.append(
                f"{part.name} was added after the search, which had read {count:,} of its texts without "
                "their labels. Its scores may flatter adaptation on new text."
            )
        parts.append(replace(part, rows=part.rows.filter(is_new)))
    return replace(test, parts=parts, notices=notices)
