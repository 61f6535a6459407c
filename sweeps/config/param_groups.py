"""`params.choice`, which lists groups of hyperparameters that go together."""

from collections.abc import Mapping
from typing import Any

from shiftsweep.sweeps.config.distributions import is_distribution
from shiftsweep.sweeps.config.document import Document, Keys
from shiftsweep.sweeps.config.space import CHOICE
from shiftsweep.sweeps.config.spec import Spec
from shiftsweep.sweeps.config.validation import quote_value

MOST_GROUPS = 100


def expand_groups(document: Document, spec: Spec) -> list[tuple[Document, Spec]]:
    """Return a sweep file for each group, in which the group's values replace the common ones."""
    common = {key: value for key, value in spec.params.items() if key != CHOICE}
    groups, keys = spec.params.get(CHOICE, [{}]), ("params", CHOICE)
    if not (isinstance(groups, list) and groups and all(isinstance(group, dict) for group in groups)):
        example = "[{model: a, learning_rate: 1e-4}, {model: b}]"
        raise document.error(
            keys, f"is {quote_value(groups)}, but must list groups of settings, as in {example}."
        )
    if len(groups) > MOST_GROUPS:
        raise document.error(keys, f"has {len(groups):,} groups, over the limit of {MOST_GROUPS}.")
    return [_with_group(document, spec, common, group, index) for index, group in enumerate(groups)]


def _with_group(
    document: Document, spec: Spec, common: Mapping[str, Any], group: Mapping[str, Any], index: int
) -> tuple[Document, Spec]:
    params: dict[str, Any] = {}
    places = dict(document.places)
    for origin, settings in ((("params",), common), (("params", CHOICE, index), group)):
        for written, value in settings.items():
            block, dot, key = written.partition(".")
            value = {key: value} if dot else value
            # A group adds to a block of settings, and replaces anything else.
            is_added = _is_block(value) and _is_block(params.get(block))
            params[block] = params[block] | value if is_added else value
            places |= _moved(
                document, (*origin, written), ("params", block, key) if dot else ("params", block)
            )
    model = spec.model
    if "model" in group:
        model, places["model",] = params.pop("model"), document.place(("params", CHOICE, index, "model"))
    group_spec = spec.model_copy(update={"model": model, "params": params})
    return Document(document.source, document.values, places), group_spec


def _is_block(value: object) -> bool:
    return isinstance(value, dict) and not is_distribution(value)


def _moved(document: Document, old: Keys, new: Keys) -> dict[Keys, str]:
    """Return the lines of the values under `old`, as if they had been written under `new`."""
    return {
        new + keys[len(old) :]: place for keys, place in document.places.items() if keys[: len(old)] == old
    }
