"""Finding a sweep's classes: from `labels`, else from the model's head, else from the training data."""

from collections.abc import Mapping, Sequence

from shiftsweep.infra.errors import suggest
from shiftsweep.infra.names import tidy
from shiftsweep.sweeps.config.document import Document
from shiftsweep.sweeps.config.spec import Spec
from shiftsweep.sweeps.tasks.classification.labels import LabelColumn, infer_classes
from shiftsweep.sweeps.tasks.classification.strays import refuse_strays
from shiftsweep.trainables.tasks.classes import Classes


def settle_classes(
    document: Document, spec: Spec, columns: Sequence[LabelColumn], head_classes: list[str] | None
) -> tuple[Classes, bool]:
    """Return the classes with each domain's merges, and whether their order was given."""
    merges = {name: domain.merge for name, domain in spec.domains.items() if domain.merge}
    names = spec.labels or head_classes
    ordered = names is not None
    if names is None:
        training = [column for column in columns if column.reading.key in ("train", "data")]
        if not training:
            raise document.error(
                ("labels",), "is missing, and no domain has a train split. List the classes."
            )
        with document.blaming("labels"):
            names = infer_classes(training, merges)
            refuse_strays(training)
    by_key: dict[str, str] = {}
    for name in names:
        if tidy(name) in by_key or not tidy(name):
            raise document.error(("labels",), f"has {name!r}, which is blank or there twice. Remove it.")
        by_key[tidy(name)] = name
    checked = {domain: _check_merge(document, domain, merge, by_key) for domain, merge in merges.items()}
    return Classes(names, checked), ordered


def _check_merge(
    document: Document, domain: str, merge: Mapping[str, Sequence[str]], by_key: Mapping[str, str]
) -> dict[str, list[str]]:
    merged: list[str] = []
    for name, parts in merge.items():
        keys = ("domains", domain, "merge", name)
        for part in parts:
            if tidy(part) not in by_key:
                raise document.error(keys, f"has {part}, which is no class. {suggest(part, by_key.values())}")
            if tidy(part) in merged:
                raise document.error(keys, f"has {part}, which is already merged. Remove one.")
            merged.append(tidy(part))
        if tidy(name) in by_key.keys() - set(map(tidy, parts)):
            raise document.error(keys, "is the name of a class that it does not hold. Give it another name.")
        if len(parts) == len(by_key):
            raise document.error(keys, "holds every class, which leaves nothing to predict. Leave one out.")
    return {name: [by_key[tidy(part)] for part in parts] for name, parts in merge.items()}
