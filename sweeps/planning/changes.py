"""Refusing a change to a resumed sweep that would make its finished trials incomparable with new ones."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.passwords import without_passwords
from shiftsweep.sweeps.config.document import Document, Keys, dotted_key
from shiftsweep.sweeps.config.params import read_space
from shiftsweep.sweeps.config.space import CHOICE, Space
from shiftsweep.sweeps.config.validation import quote_value, validate
from shiftsweep.sweeps.planning.plan import Plan
from shiftsweep.sweeps.store.manifest import Manifest, stored_document
from shiftsweep.sweeps.store.paths import MODULES
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.sweeps.tasks.registry import task_digest
from shiftsweep.trainables.tasks.language_model.scratch import Shape

_FIXED: tuple[Keys, ...] = (
    *((key,) for key in ("name", "task", "trust_remote_code", "labels", "metrics", "ledger", "storage")),
    *(("search", key) for key in ("sampler", "objective", "select_on", "pruner", "seed", "seeds")),
)

Change = tuple[Keys, str]


def refuse_changes(
    document: Document,
    plan: Plan,
    base: Path,
    folder: Path,
    manifest: Manifest,
    edited: Sequence[tuple[str, str]],
) -> None:
    """Raise an `InputError` for such changes. `edited` names the splits whose files or keys differ."""
    stored = stored_document(folder, manifest)
    old_space = read_space(stored, validate(stored), base)
    changes = [
        *_changed_keys(manifest.config.model_dump(), plan.config.model_dump()),
        *_changes_in_edited_files(list(_changed_data(manifest, plan)), edited),
        *_changed_plugins(manifest, plan, folder),
        *_changed_models(manifest, plan),
        *_narrowed_groups(old_space, plan.space),
    ]
    if changes:
        described = listed((f"{dotted_key(keys)} {what}" for keys, what in changes), most=5)
        raise InputError(
            f"{document.place(changes[0][0])}: since the sweep in {folder} began, {described}. Its trials "
            "would not be comparable. Undo that, or start a new sweep with another `name` or --dir."
        )


def changed_versions(manifest: Manifest, versions: Mapping[str, str]) -> list[str]:
    before = manifest.versions
    changed = [
        f"{name} {before[name]} is now {new}"
        for name, new in versions.items()
        if before.get(name, new) != new
    ]
    if not changed:
        return []
    return [f"Since the last launch, {listed(changed)}. Each trial records what it ran on."]


def _changed_keys(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[Change]:
    for keys in _FIXED:
        if keys == ("search", "objective") and _is_now_per_byte(_look_up(old, keys), _look_up(new, keys)):
            continue
        before, after = (
            without_passwords(quote_value(_look_up(values, keys), most=None)) for values in (old, new)
        )
        if before != after:
            yield keys, f"changed from {before} to {after}"


def _is_now_per_byte(old: Sequence[str], new: Sequence[str]) -> bool:
    """Return whether the objective became bits per byte, as it does once the tokenisers differ."""
    return list(new) == ["bits_per_byte"] and set(old) <= {"perplexity", "loss", "bits_per_byte"}


def _look_up(values: Any, keys: Keys) -> Any:
    for key in keys:
        values = values[key]
    return values


def _changed_data(manifest: Manifest, plan: Plan) -> Iterator[Change]:
    old = {(part.domain, part.split): part.fingerprint for part in manifest.data.parts}
    new = {(part.domain, part.split): part.fingerprint for part in plan.corpus.parts}
    lost = {(part.domain, part.split) for part in manifest.data.parts if part.is_added} - new.keys()
    for key in {**old, **new}:
        if old.get(key) != new.get(key) and key not in lost:
            what = "has other rows" if key in new else "was removed"
            yield ("domains", *key), what if key in old else "was added"
    for domain in {**manifest.data.merges, **plan.corpus.classes.merges}:
        if manifest.data.merges.get(domain) != plan.corpus.classes.merges.get(domain):
            yield ("domains", domain, "merge"), "changed"


def _changes_in_edited_files(
    changes: Sequence[Change], edited: Sequence[tuple[str, str]]
) -> Sequence[Change]:
    """Keep the changes of the edited files. Other splits change too, as they leave out those files' texts."""

    def is_edited(keys: Keys) -> bool:
        _, domain, split = map(str, keys)
        return any(
            (domain == name or domain.startswith(f"{name}.")) and (key in (split, "data") or split == "merge")
            for name, key in edited
        )

    return [change for change in changes if is_edited(change[0])] or changes


def _changed_plugins(manifest: Manifest, plan: Plan, folder: Path) -> Iterator[Change]:
    for name in plan.spec.search.objective:
        if name in manifest.metrics and manifest.metrics[name].direction != plan.task.metric(name).direction:
            yield ("search", "objective"), f"{name} changed its direction"
    # Until a trial has completed, a mistake in the task can still be corrected.
    is_edited = manifest.task_digest not in (None, task_digest(plan.spec.task, plan.task_spec))
    if is_edited and Sweep.open(folder).completed:
        yield ("task",), f"was edited (its earlier source is in {folder / MODULES})"


def _changed_models(manifest: Manifest, plan: Plan) -> Iterator[Change]:
    for name, model in plan.models.items():
        if name in manifest.models and manifest.models[name].fingerprint != model.fingerprint:
            if Shape.named(name):
                yield ("model",), f"{name} has another tokeniser, as that is fitted to all the sources"
            else:
                yield ("model",), f"{name} has other files"


def _narrowed_groups(old: Space, new: Space) -> Iterator[Change]:
    if len(new.groups) < len(old.groups) or (new.groups and not old.groups):
        yield ("params", CHOICE), f"changed from {len(old.groups)} groups to {len(new.groups)}"
    for before, after in zip(old.plain, new.plain, strict=False):
        yield from _narrowed_space(before, after)


def _narrowed_space(old: Space, new: Space) -> Iterator[Change]:
    one_sided_blocks = set(old.blocks.values()) ^ set(new.blocks.values())
    never_used = {name for name in old.dimensions if not old.is_used(name)}
    for name in (name for name in {**old.dimensions, **new.dimensions} if name not in never_used):
        keys = ("model",) if name == "model" else ("params", *name.split(".", 1))
        before, after = old.dimensions.get(name), new.dimensions.get(name)
        if before and after:
            if not after.covers(before):
                yield keys, f"changed from {quote_value(before.written())} to {quote_value(after.written())}"
        elif keys[1] not in one_sided_blocks:
            yield keys, "was added" if after else "was removed"
