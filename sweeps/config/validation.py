"""Validating a document against the spec, with one message for the first mistake."""

import json
from collections.abc import Collection
from dataclasses import fields
from difflib import get_close_matches
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from shiftsweep.infra.errors import suggest
from shiftsweep.sweeps.config.document import Document, Keys
from shiftsweep.sweeps.config.spec import Block, Columns, DomainSpec, Resources, SearchSpec, Spec, SplitSpec
from shiftsweep.trainables.settings import TrainingSettings

_HOMES: dict[str, Collection[str]] = {
    "at the top of the file": Spec.model_fields,
    "under `params`": [*(field.name for field in fields(TrainingSettings)), "augment", "lora"],
    "under `search`": SearchSpec.model_fields,
    "under `resources`": Resources.model_fields,
    "under a domain": DomainSpec.model_fields,
    "under a split, such as `train`": SplitSpec.model_fields,
    "under `columns`": Columns.model_fields,
}
_PLAINER_RULES = {
    "model_type": "must be a block of keys",
    "dict_type": "must be a block of keys",
    "list_type": "must be a list, such as [a, b]",
    "string_type": "must be text",
    "string_too_short": "must not be empty",
    "int_from_float": "must be a whole number",
    "int_parsing": "must be a whole number",
    "int_type": "must be a whole number",
    "float_parsing": "must be a number, such as 0.5 or 1e-5",
    "float_type": "must be a number",
    "bool_parsing": "must be true or false",
}


def validate(document: Document) -> Spec:
    try:
        return Spec.model_validate({"name": Path(document.source).stem} | document.values)
    except ValidationError as error:
        # A misspelt key also leaves the right one missing, and is the more useful to hear about.
        first = min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
    keys = first["loc"]
    if first["type"] == "extra_forbidden":
        raise document.error(keys, unknown_key(str(keys[-1]), _block_at(keys[:-1]).model_fields))
    raise document.error(keys, broken_rule(first))


def unknown_key(key: str, known: Collection[str]) -> str:
    homes = [home for home, keys in _HOMES.items() if key in keys]
    if homes and not get_close_matches(key, known, cutoff=0.85):
        return f"is not a setting here. It goes {' or '.join(homes)}."
    return f"is not a setting. {suggest(key, known)}"


def broken_rule(error: ErrorDetails) -> str:
    """Return the rest of a sentence that starts with the key, and gives its value, the rule and the fix."""
    kind, context = error["type"], error.get("ctx", {})
    if kind == "value_error":
        return str(context["error"])
    if kind == "missing":
        return "is missing. Add it; `shiftsweep init` writes an example."
    if kind == "too_short":
        least = context["min_length"]
        rule = f"needs at least {least} {'entry' if least == 1 else 'entries'}"
    else:
        rule = _PLAINER_RULES.get(kind) or error["msg"].replace("Input should", "must", 1).replace("'", "")
    return f"is {quote_value(error['input'])}, but {rule}."


def quote_value(value: object, most: int | None = 80) -> str:
    text = "empty" if value is None else json.dumps(value, ensure_ascii=False, default=str)
    return text if most is None or len(text) <= most else f"{text[: most - 3]}..."


def _block_at(keys: Keys) -> type[Block]:
    if keys[:1] != ("domains",):
        blocks: dict[Keys, type[Block]] = {(): Spec, ("search",): SearchSpec, ("resources",): Resources}
        return blocks[keys]
    if len(keys) == 2:
        return DomainSpec
    return SplitSpec
