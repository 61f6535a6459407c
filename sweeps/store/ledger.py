"""The Optuna study that is a sweep's only record of its trials. Confirmation runs have a sibling study.

Optuna cannot change a list of choices or reopen a finished trial. Either takes a copy of the study, the
next *generation*, which counts once it is marked ready.
"""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import optuna
from optuna.samplers import RandomSampler
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState, create_trial

from shiftsweep.infra.errors import InputError
from shiftsweep.sweeps.config.space import Params, Space, with_added_settings
from shiftsweep.sweeps.store.journal import STARTED_BY, open_storage
from shiftsweep.sweeps.store.records import Outcome, TrialRecord
from shiftsweep.trainables.config import Point, named_objectives

_STATES: dict[Outcome, TrialState] = {
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "failed": TrialState.FAIL,
}
_OUTCOMES = {state: outcome for outcome, state in _STATES.items()}
_POINT = "point/"


def now() -> int:
    return int(time.time() * 1000)


class Ledger:
    def __init__(self, storage: BaseStorage, study_name: str) -> None:
        self._storage = storage
        # Its sampler draws nothing, and Optuna's default would look at every trial whenever one is added.
        self.study = optuna.load_study(study_name=study_name, storage=storage, sampler=RandomSampler())
        trials = self.study.get_trials(deepcopy=False)
        self._ids: dict[int, int] = {}
        self._study_id = storage.get_study_id_from_name(study_name)
        self._agreements: dict[str, float] = self.study.user_attrs.get("agreements", {})
        self.records = {trial.number: _record(trial, self._agreements) for trial in trials}

    @classmethod
    def create(cls, location: Path | str, sweep_id: str, directions: Sequence[Any]) -> None:
        _create_generation(open_storage(location, writing=True), f"{sweep_id}/search/", directions)

    @classmethod
    def open(cls, location: Path | str, sweep_id: str, *, writing: bool) -> "Ledger":
        missing = InputError(f"The ledger {location} does not hold this sweep. Restore it from a copy.")
        if isinstance(location, Path) and not location.exists():
            raise missing
        if not (ledger := cls._latest(open_storage(location, writing=writing), f"{sweep_id}/search/")):
            raise missing
        return ledger

    @classmethod
    def _latest(cls, storage: BaseStorage, prefix: str) -> "Ledger | None":
        ready = [name for name, is_ready in _generations(storage, prefix) if is_ready]
        return cls(storage, ready[-1]) if ready else None

    def sibling(self, kind: str) -> "Ledger | None":
        """Return another study of the same sweep, if it has been created."""
        return self._latest(self._storage, self._prefix(kind))

    def create_sibling(self, kind: str) -> "Ledger":
        return Ledger(self._storage, _create_generation(self._storage, self._prefix(kind), self.directions))

    def _prefix(self, kind: str | None = None) -> str:
        sweep_id, current_kind, _ = self.study.study_name.split("/")
        return f"{sweep_id}/{kind or current_kind}/"

    @property
    def directions(self) -> list[str]:
        return [direction.name.lower() for direction in self.study.directions]

    @property
    def launch(self) -> str | None:
        """The token of the latest launch."""
        return self.study.user_attrs.get("launch")

    def begin_launch(self, launch: str) -> None:
        self.study.set_user_attr("launch", launch)

    @property
    def time_spent(self) -> Mapping[str, float]:
        """The seconds of the latest launch that ran trials to their end, by what they were spent on."""
        return dict(self.study.user_attrs.get("time", {}))

    def record_time(self, spent: Mapping[str, float]) -> None:
        self.study.set_user_attr("time", dict(spent))

    @property
    def seconds(self) -> float:
        """The time for which trials have run, over all launches."""
        return float(self.study.user_attrs.get("seconds", 0))

    def record_seconds(self, seconds: float) -> None:
        self.study.set_user_attr("seconds", seconds)

    def record_agreements(self, agreements: Mapping[int, float]) -> None:
        """Replace all the scores of `select_on: unlabelled`. A finished trial's own notes cannot change."""
        stored = {str(number): round(score, 6) for number, score in agreements.items()}
        if stored != self._agreements:
            self.study.set_user_attr("agreements", stored)
            self._agreements = stored
            for number, record in self.records.items():
                self.records[number] = replace(record, agreement=stored.get(str(number)))

    def for_space(self, space: Space, retry_failed: bool, rerun: Collection[int] = ()) -> "Ledger":
        """Return this ledger if it fits `space` and has nothing to run again, or else its next generation."""
        trials = self.study.get_trials(deepcopy=False)
        failed = {trial.number for trial in trials if retry_failed and trial.state == TrialState.FAIL}
        copies = [_copy(trial, space, trial.number in failed or trial.number in rerun) for trial in trials]
        pairs = zip(trials, copies, strict=True)
        if all((old.state, old.distributions) == (new.state, new.distributions) for old, new in pairs):
            return self
        name = _create_generation(
            self._storage, self._prefix(), self.directions, copies, self.study.user_attrs
        )
        return Ledger(self._storage, name)

    @property
    def basis(self) -> Mapping[str, Any]:
        """The domains and metrics of the objectives, where those depend on the search space."""
        return dict(self.study.user_attrs.get("basis", {}))

    @property
    def rescored_trials(self) -> list[int]:
        """The trials whose objectives were worked out again when the basis last changed."""
        return list(self.study.user_attrs.get("rescored", []))

    def with_objectives(
        self,
        objectives: Mapping[int, Sequence[float]],
        metrics: Sequence[str],
        directions: Sequence[str],
        basis: Mapping[str, Any],
    ) -> "Ledger":
        """Return the next generation, in which these trials have other objectives and no rung is filled."""
        copies = self.study.get_trials()
        for trial in copies:
            trial.intermediate_values = {}
            if trial.state == TrialState.COMPLETE:
                trial.values = objectives.get(trial.number) or [0.0] * len(directions)
            if trial.number in objectives:
                trial.user_attrs["objectives"] = list(trial.values)
                self._add_point(trial, named_objectives(metrics, trial.values))
        attributes = self.study.user_attrs | {"basis": dict(basis), "rescored": sorted(objectives)}
        return Ledger(
            self._storage, _create_generation(self._storage, self._prefix(), directions, copies, attributes)
        )

    @property
    def added_tests(self) -> list[str]:
        """The domains on which `evaluate` has scored these trials."""
        return list(self.study.user_attrs.get("added_tests", []))

    def with_test_scores(self, domain: str, scores: Mapping[int, Mapping[str, float]]) -> "Ledger":
        """Return the next generation, in which these completed trials have further scores."""
        copies = self.study.get_trials()
        for trial in copies:
            if trial.number in scores:
                self._add_point(trial, scores[trial.number])
        attributes = self.study.user_attrs | {"added_tests": sorted({*self.added_tests, domain})}
        name = _create_generation(self._storage, self._prefix(), self.directions, copies, attributes)
        return Ledger(self._storage, name)

    def _add_point(self, copy: FrozenTrial, metrics: Mapping[str, float]) -> None:
        history = self.records[copy.number].history
        copy.user_attrs[f"{_POINT}{len(history):05}"] = {**history[-1], "metrics": metrics, "time": now()}

    def add(self) -> int:
        number = self.study.ask().number
        self._refresh(number)
        return number

    def optuna_trial(self, number: int) -> optuna.Trial:
        """Return an unfinished trial in the form that Optuna's pruners take."""
        return optuna.Trial(self.study, self._trial_id(number))

    def frozen(self, number: int) -> FrozenTrial:
        return self._storage.get_trial(self._trial_id(number))

    def record_params(self, number: int, params: Params, space: Space) -> None:
        """Record a trial's params. If a kill leaves Optuna's own copy incomplete, `for_space` repairs it."""
        self._storage.set_trial_user_attr(self._trial_id(number), "params", params)
        for name, (value, distribution) in space.for_optuna(params).items():
            stored = distribution.to_internal_repr(value)
            self._storage.set_trial_param(self._trial_id(number), name, stored, distribution)
        self._refresh(number)

    def set_attributes(self, number: int, **attributes: object) -> None:
        for key, value in attributes.items():
            self._storage.set_trial_user_attr(self._trial_id(number), key, value)
        self._refresh(number)

    def record_start(self, number: int, versions: Mapping[str, str]) -> None:
        record = self.records[number]
        seen = {
            name: [*dict.fromkeys([*record.versions.get(name, []), new])] for name, new in versions.items()
        }
        self.set_attributes(number, started=record.started, versions=seen, **{STARTED_BY: self.launch})

    def record_history(self, number: int, history: Sequence[Point]) -> bool:
        """Store what is new in a trial's history, and return whether anything is."""
        known = self.records[number].history
        new, latest = {}, known[-1]["time"] if known else 0
        for index, point in enumerate(history):
            if index >= len(known) or known[index]["metrics"] != point["metrics"]:
                # Restored weights are scored at the last step again, and MLflow orders the two by their time.
                latest = max(now(), latest + 1)
                new[f"{_POINT}{index:05}"] = {**point, "time": latest}
        if new:
            self.set_attributes(number, **new)
        return bool(new)

    def finish(
        self, number: int, outcome: Outcome, objectives: Sequence[float] = (), **notes: object
    ) -> None:
        self.set_attributes(number, ended=now(), objectives=list(objectives), **notes)
        # Optuna needs values even where there was nothing to validate on.
        values = (objectives or [0.0] * len(self.directions)) if outcome == "complete" else None
        self.study.tell(number, values, _STATES[outcome])
        self._refresh(number)

    def _trial_id(self, number: int) -> int:
        if number not in self._ids:
            self._ids[number] = self._storage.get_trial_id_from_study_id_trial_number(self._study_id, number)
        return self._ids[number]

    def _refresh(self, number: int) -> None:
        self.records[number] = _record(self.frozen(number), self._agreements)


def _create_generation(
    storage: BaseStorage,
    prefix: str,
    directions: Sequence[Any],
    trials: Sequence[FrozenTrial] = (),
    attributes: Mapping[str, Any] | None = None,
) -> str:
    name = f"{prefix}{len(_generations(storage, prefix))}"
    study = optuna.create_study(storage=storage, study_name=name, directions=directions)
    study.add_trials(trials)
    for key, value in (attributes or {}).items():
        if key != "ready":
            study.set_user_attr(key, value)
    study.set_user_attr("ready", True)
    return name


def _generations(storage: BaseStorage, prefix: str) -> list[tuple[str, bool]]:
    studies = [study for study in storage.get_all_studies() if study.study_name.startswith(prefix)]
    studies.sort(key=lambda study: int(study.study_name.removeprefix(prefix)))
    return [(study.study_name, "ready" in study.user_attrs) for study in studies]


def _copy(trial: FrozenTrial, space: Space, restart: bool) -> FrozenTrial:
    attributes = trial.user_attrs
    sampled = space.for_optuna(with_added_settings(attributes["params"])) if "params" in attributes else {}
    if restart:
        attributes = {key: attributes[key] for key in ("params", "started") if key in attributes}
    return create_trial(
        state=TrialState.RUNNING if restart else trial.state,
        values=trial.values,
        params={name: value for name, (value, _) in sampled.items()},
        distributions={name: distribution for name, (_, distribution) in sampled.items()},
        user_attrs=attributes,
        intermediate_values={} if restart else trial.intermediate_values,
    )


def _record(trial: FrozenTrial, agreements: Mapping[str, float]) -> TrialRecord:
    attributes = trial.user_attrs
    outcome = _OUTCOMES.get(trial.state)
    # The notes of an ending count once the state says so; a driver may have died between the two.
    ending = attributes if outcome else {}
    return TrialRecord(
        number=trial.number,
        outcome=outcome,
        params=with_added_settings(attributes.get("params", {})),
        trained_on=ending.get("trained_on", []),
        adapted_to=ending.get("adapted_to", []),
        objectives=ending.get("objectives", []),
        history=[attributes[key] for key in sorted(attributes) if key.startswith(_POINT)],
        launch=attributes.get(STARTED_BY),
        started=attributes.get("started") or now(),
        ended=ending.get("ended"),
        reason=ending.get("reason") if outcome != "complete" else None,
        notices=ending.get("notices", []),
        groups=attributes.get("groups", []),
        hardware=attributes.get("hardware", {}),
        usage=ending.get("usage", {}),
        versions=attributes.get("versions", {}),
        agreement=agreements.get(str(trial.number)),
    )
