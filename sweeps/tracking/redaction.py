"""What a shared MLflow store may see of a sweep: numbers and names, but neither text nor local paths.

Everything that goes to such a store is built from the copies that a `Redaction` returns.
"""

import copy
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from shiftsweep.infra import fingerprints
from shiftsweep.infra.files import user_path
from shiftsweep.sweeps.config.resolved import ResolvedConfig
from shiftsweep.sweeps.config.spec import SPLITS
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.sweeps.store.manifest import Manifest
from shiftsweep.sweeps.store.paths import URL_KEYS
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.sweeps.wording import counted

if TYPE_CHECKING:
    import pyarrow as pa

WITHHELD = "(withheld)"

_OWN_REASONS = ("Diverged: ", "It ran past ", "Its worker died ")
_ERROR_TYPE = re.compile(r"Out of memory|\w+")
_PLACE = re.compile(r" \([^()/]+, line \d+\)$")
_FILE_NAME = re.compile(r"[/\\]|^~|\w\.[A-Za-z]\w{1,7}$")
_HUB_NAME = re.compile(r"\w[\w-]*/[\w-]+")
_SHAPE = re.compile(r"\w+=\d+(,\w+=\d+)+")
_DOMAIN_KEYS = ("limit", "balance", "seed", "merge", "annotates")  # These hold nothing from a file.
_LAYER_SETTINGS = ("target_modules", "lora.target_modules")  # Their dotted values are not files.
_MODEL_SETTINGS = ("model", "teacher_model", "self_training.teacher_model")
_ID_COLUMNS = ("id", "passage")
_CLASS_COLUMNS = ("prediction", "label")


class Redaction:
    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        # A hub model has a revision, and a language model from scratch is named by its shape.
        self._models = {
            name: name if model.revision or _SHAPE.fullmatch(name) else f"local-{model.fingerprint[:8]}"
            for name, model in manifest.models.items()
        }
        self._domains = {part.domain for part in manifest.data.parts} | set(manifest.config.domains)

    @cached_property
    def manifest(self) -> Manifest:
        manifest, sweep = self._manifest, self._manifest.config.model_dump()
        sweep["domains"] = {name: _without_files(domain) for name, domain in sweep["domains"].items()}
        sweep["model"] = self._setting("model", sweep["model"])
        sweep["params"] = self._setting("params", sweep["params"])
        sweep["search"] = sweep["search"] | {
            "first": self._setting("first", sweep["search"]["first"]),
            "warm_start": sweep["search"]["warm_start"] and WITHHELD,
        }
        sweep |= {key: WITHHELD for key in URL_KEYS if sweep[key]}
        parts = [part.model_copy(update={"origin": WITHHELD}) for part in manifest.data.parts]
        return manifest.model_copy(
            update={
                "file": WITHHELD,
                "file_from_folder": WITHHELD,
                "config": ResolvedConfig.model_validate(sweep),
                "warm_points": self._setting("points", manifest.warm_points),
                "models": {self._models[name]: model for name, model in manifest.models.items()},
                "data": manifest.data.model_copy(update={"parts": parts, "notices": []}),
                "added_tests": {
                    domain: test.model_copy(update={"notices": []})
                    for domain, test in manifest.added_tests.items()
                },
                "notices": _counted_only(manifest.notices, "the sweep's data and settings"),
            }
        )

    def record(self, record: TrialRecord) -> TrialRecord:
        return replace(
            record,
            params=self._setting("params", record.params),
            reason=_without_message(record.reason) if record.outcome == "failed" else record.reason,
            notices=_counted_only(record.notices, "training and scoring"),
            groups=[{**group, "words": []} for group in record.groups],
        )

    def ledger(self, ledger: Ledger) -> Ledger:
        """Return a copy for reading, whose `records` are redacted."""
        redacted = copy.copy(ledger)
        redacted.records = {number: self.record(record) for number, record in ledger.records.items()}
        return redacted

    def verdict(self, result: Any, records: Sequence[TrialRecord]) -> Any:
        """Redact a confirmation's result. Its notices stay, without what they quote of these records."""
        quoted = dict.fromkeys(self._manifest.notices, WITHHELD)
        for record in records:
            quoted |= dict.fromkeys(record.notices, WITHHELD)
            if record.outcome == "failed" and record.reason:
                quoted[record.reason] = _without_message(record.reason)
            for name, value in record.params.items():
                if isinstance(value, str) and (shown := self._setting(name, value)) != value:
                    # A folder's name may be an ordinary word, so it counts only as a setting.
                    prefix = f"{name}=" if value.isalpha() else ""
                    quoted[prefix + value] = prefix + shown
        return self._without(quoted, result)

    def _without(self, quoted: Mapping[str, str], value: Any) -> Any:
        if isinstance(value, Mapping):
            return {
                key: self._setting(key, inner) if key == "params" else self._without(quoted, inner)
                for key, inner in value.items()
            }
        if isinstance(value, list):
            return [self._without(quoted, inner) for inner in value]
        if isinstance(value, str):
            for text in sorted(quoted, key=len, reverse=True):
                value = value.replace(text, quoted[text])
        return value

    def _setting(self, name: str, value: Any) -> Any:
        """Redact a setting's value or distribution, or a block of them."""
        if isinstance(value, Mapping):
            return {key: self._setting(name if name in _MODEL_SETTINGS else key, value[key]) for key in value}
        if isinstance(value, list):
            return [self._setting(name, inner) for inner in value]
        if not isinstance(value, str) or name in _LAYER_SETTINGS:
            return value
        if name in _MODEL_SETTINGS:
            return self._models.get(value) or f"path-{fingerprints.of_value(value)[:8]}"
        # A plug-in method's setting may be a file. The method's name, as in package.module:Class, is not.
        if value not in self._domains and _FILE_NAME.search(value):
            return f"path-{fingerprints.of_value(value)[:8]}"
        return value


def without_text(predictions: "pa.Table") -> "pa.Table":
    """Keep the columns of numbers, ids and class names. Answers and predicted spans are text."""
    import pyarrow as pa

    has_classes = any(name.startswith("prob_") for name in predictions.column_names)
    allowed = (*_ID_COLUMNS, *_CLASS_COLUMNS) if has_classes else _ID_COLUMNS
    kept = []
    for field in predictions.schema:
        kind = field.type.value_type if pa.types.is_list(field.type) else field.type
        if field.name in allowed or pa.types.is_integer(kind) or pa.types.is_floating(kind):
            kept.append(field.name)
    return predictions.select(kept)


def redacted_analysis(result: Mapping[str, Any]) -> dict[str, Any]:
    """Redact a result of `correlate` or `estimate`, whose warnings may name files and slices of the text."""
    redacted = {**result, "warnings": _counted_only(result["warnings"], "this analysis", "Its command")}
    embedding = result.get("embedding")
    if embedding and (user_path(embedding).exists() or not _HUB_NAME.fullmatch(embedding)):
        redacted["embedding"] = "a local embedding"
    if "targets" in result:
        redacted["targets"] = [redacted_analysis(target) for target in result["targets"]]
    return redacted


def _without_files(domain: Mapping[str, Any]) -> dict[str, Any]:
    splits = {split: WITHHELD for split in (*SPLITS, "data") if domain.get(split)}
    return splits | {key: domain[key] for key in _DOMAIN_KEYS if key in domain}


def _counted_only(notices: Sequence[str], subject: str, printer: str = "`shiftsweep status`") -> list[str]:
    if not notices:
        return []
    return [
        f"This copy leaves out {counted(len(notices), 'note')} on {subject}, as notes may quote the data. "
        f"{printer} prints them."
    ]


def _without_message(reason: str | None) -> str:
    """Return an error's type and place. Its message may quote a row or a path."""
    reason = reason or ""
    if reason.startswith(_OWN_REASONS):
        return reason
    kind, place = _ERROR_TYPE.match(reason), _PLACE.search(reason)
    return (kind[0] if kind else WITHHELD) + (place[0] if place else "")
