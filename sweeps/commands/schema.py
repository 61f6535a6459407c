"""The sweep file's JSON Schema, for editors. `make schema` writes it into the package."""

import json
from typing import Any

from shiftsweep.sweeps.config.params import COMMON_BLOCKS, adapter
from shiftsweep.sweeps.config.space import CHOICE
from shiftsweep.sweeps.config.spec import Spec
from shiftsweep.sweeps.tasks.registry import TASKS
from shiftsweep.trainables.methods import METHODS
from shiftsweep.trainables.settings import BY_NAME, Settings, TrainingSettings
from shiftsweep.trainables.tasks.language_model.scratch import Shape

Schema = dict[str, Any]


def sweep_schema() -> Schema:
    schema = Spec.model_json_schema()
    properties = schema["properties"]
    properties["model"] = _searchable(
        {
            "anyOf": [{"type": "string"}, _block(adapter(Shape).json_schema()["properties"])],
            "description": properties["model"]["description"],
        }
    )
    properties["task"] |= {"anyOf": [{"enum": list(TASKS)}, {"pattern": ":"}]}
    settings = _settings(TrainingSettings)
    for key in BY_NAME:
        numbers = {"type": "object", "additionalProperties": _searchable({"type": "number"})}
        settings[key]["anyOf"].append(numbers)
    blocks = {name: _block(_settings(method.settings_class)) for name, method in METHODS.items()}
    blocks |= {key: _block(_settings(settings_class)) for key, (settings_class, _) in COMMON_BLOCKS.items()}
    groups = {"type": "array", "minItems": 1, "items": {"type": "object"}}
    blocks[CHOICE] = {
        "description": "Groups of settings, which may have a `model`. A trial takes one.",
        **groups,
    }
    # A block that is not listed may belong to the user's own method.
    properties["params"] |= {"properties": settings | blocks, "additionalProperties": {"type": "object"}}
    # YAML reads the labels 0 and true as a number and a flag; they are taken as written.
    label = {"type": ["string", "number", "boolean", "null"]}
    properties["labels"]["anyOf"][0]["items"] = label
    for name in ("DomainSpec", "SplitSpec"):
        schema["$defs"][name]["properties"]["label_map"]["additionalProperties"] = label
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **_without_titles(schema)}


def _settings(settings_class: type[Settings]) -> dict[str, Schema]:
    return {
        key: _searchable(value) for key, value in adapter(settings_class).json_schema()["properties"].items()
    }


def _searchable(described: Schema) -> Schema:
    notes: Schema = {key: described[key] for key in ("description", "default") if key in described}
    value = {key: rule for key, rule in described.items() if key not in notes}
    kinds = {"choice": {"type": "array", "minItems": 1, "items": value}}
    types = {option.get("type") for option in value.get("anyOf", [value])}
    if types & {"number", "integer"}:
        kinds["int"] = _ends("integer")
    if "number" in types:
        kinds |= {"uniform": _ends("number"), "log_uniform": _ends("number")}
    return {**notes, "anyOf": [value, _block(kinds) | {"minProperties": 1, "maxProperties": 1}]}


def _ends(kind: str) -> Schema:
    return {"type": "array", "items": {"type": kind}, "minItems": 2, "maxItems": 2}


def _block(properties: dict[str, Schema]) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _without_titles(schema: Any) -> Any:
    if isinstance(schema, dict):
        return {key: _without_titles(value) for key, value in schema.items() if key != "title"}
    return [_without_titles(item) for item in schema] if isinstance(schema, list) else schema


if __name__ == "__main__":
    print(json.dumps(sweep_schema(), indent=2))
