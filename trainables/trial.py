"""Running one trial, from its start or its checkpoint, as a stream of results. This needs no Ray.

A trial is a list of fits, usually of one. A fit is a list of stages, usually of one, and `Loop` trains each.
"""

import gc
import math
import time
from bdb import BdbQuit
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from statistics import fmean
from typing import Any

import torch

from shiftsweep.infra.errors import ShiftsweepError
from shiftsweep.trainables import scoring
from shiftsweep.trainables.checkpoints import Checkpoints
from shiftsweep.trainables.class_shares import ShareCorrection
from shiftsweep.trainables.config import (
    GROUPS,
    HELD_OUT,
    KEPT_EPOCH,
    Fit,
    Group,
    TrialConfig,
    TrialFailed,
    TrialResult,
    named_objectives,
)
from shiftsweep.trainables.early_stopping import EarlyStopping
from shiftsweep.trainables.examples import Splits
from shiftsweep.trainables.loop import OUTPUTS, PRETRAINED, Diverged, Loop, copy_to_host
from shiftsweep.trainables.retreat import Retreat
from shiftsweep.trainables.running.runner import Tensors
from shiftsweep.trainables.saving import write_model, write_predictions
from shiftsweep.trainables.shared_stages import StageResult, load_result, stage_key, store_result
from shiftsweep.trainables.stages import adaptation_text, stages_of
from shiftsweep.trainables.tasks.base import Evaluation
from shiftsweep.trainables.usage import Usage
from shiftsweep.trainables.worker import Worker

_LOSS_POINTS = 20
_REPORT_SECONDS = 2.0

Scores = Mapping[str, Mapping[str, float]]  # The keys are the domain and then the metric.


def run_trial(config: TrialConfig, splits: Splits, worker: Worker) -> Generator[TrialResult, None, None]:
    """Train a trial. The last result is `finished`, or has a `failure`."""
    with Checkpoints(config.storage, config.number, config.checkpoint_seconds) as checkpoints:
        trial = _Trial(config, splits, worker, checkpoints)
        try:
            yield from trial.run()
        except TrialFailed as error:
            yield trial.result(failure=str(error))


class _Trial:
    def __init__(self, config: TrialConfig, splits: Splits, worker: Worker, checkpoints: Checkpoints) -> None:
        self._config, self._splits, self._worker, self._checkpoints = config, splits, worker, checkpoints
        self._stages = stages_of(config)
        self._usage = Usage(worker.device)
        self._last_report = -math.inf
        self._current_loop: Loop | None = None
        self._stopping: EarlyStopping | None = None
        self._correction: ShareCorrection | None = None
        self._hardware: dict[str, str] = {}

    def run(self) -> Iterator[TrialResult]:
        retreat = Retreat()
        while True:
            try:
                yield from self._run_from_checkpoint(retreat)
                return
            except (TrialFailed, ShiftsweepError, BdbQuit):
                raise
            except Exception as error:
                paths = self._current_loop.paths() if self._current_loop else {}
                further = self._position.retreat.after(error, paths, self._config.settings.batch_size)
                if not further:
                    raise
                retreat = further
            # The step that failed may be half done, so the trial goes back to its checkpoint.
            self._current_loop = self._stopping = None
            self._worker.drop_graphs()
            gc.collect()
            self._checkpoints.wait()

    def _run_from_checkpoint(self, retreat: Retreat) -> Iterator[TrialResult]:
        position, state = self._checkpoints.latest()
        position.retreat = retreat = position.retreat if retreat == Retreat() else retreat
        self._position = position
        if retreat.error:
            self._config = replace(self._config, settings=replace(self._config.settings, fast=False))
        while True:
            fit, stage = self._fit, self._stages[position.stage]
            self._carried, self._correction = self._for_later_stages(state), None
            with self._usage.measure("setup"):
                config = self._config.of_fit(fit)
                key = stage_key(config, fit, self._stages, position.stage, self._splits)
                if key and not position.step and (shared := load_result(config.storage, key)):
                    state = self._take_over(shared)
                    continue
                self._current_loop = Loop(config, fit, self._splits, self._worker, retreat, stage, state)
            if position.step:
                self._loop.restore(state, position.step)
            if self._is_last_stage and config.early_stopping.every and self._loop.steps:
                self._stopping = EarlyStopping(config, self._loop, position, state)
            if self._is_last_stage and config.last_epoch is not None:
                self._loop.end_at(config.last_epoch)
            state = {}
            self._scores: dict[str, Mapping[str, float]] = {}  # These are of the weights as they are now.
            yield from self._train()
            if not self._is_last_stage:
                state = self._end_stage(key)
                continue
            self._correct_class_shares()
            if self._is_last_fit:
                yield self._finish()
                return
            self._end_fit()

    def _for_later_stages(self, state: Tensors) -> dict[str, torch.Tensor]:
        """Return what this stage's checkpoints must carry, as a copy that maps no file."""
        prefixes = (OUTPUTS,) if self._is_last_stage else (OUTPUTS, PRETRAINED)
        return copy_to_host({name: tensor for name, tensor in state.items() if name.startswith(prefixes)})

    def result(self, **fields: Any) -> TrialResult:
        if fields:  # The driver may answer by removing the trial's files.
            self._checkpoints.wait()
        self._last_report, device = time.monotonic(), self._worker.device
        groups: list[Group] = []
        if loop := self._current_loop:
            self._hardware = {
                "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
                **loop.paths(),
            }
            groups = loop.method.groups if self._is_last_fit and self._is_last_stage else []
        fields |= {"groups": groups, "hardware": self._hardware, "usage": self._usage.figures()}
        return TrialResult(self._progress, list(self._position.history), **fields)

    def _train(self) -> Iterator[TrialResult]:
        loop, stopping = self._loop, self._stopping
        rung_steps = self._rung_steps() if self._is_last_stage else {}
        while loop.step < loop.steps:
            self._scores = {}
            is_validating = bool(stopping and stopping.is_due(loop.step + 1))
            with self._usage.measure("training"):
                self._usage.tokens += loop.train_step()
                is_loss_point = loop.step % math.ceil(loop.steps / _LOSS_POINTS) == 0
                if is_loss_point or is_validating or loop.step == loop.steps:
                    self._record_training()
            if stopping and is_validating:
                by_domain = self._validate(self._fit.stopped_on)
                stopping.update(self._fit_score(by_domain)[0], self._objectives())
                if stopping.should_stop or loop.step == loop.steps:
                    yield from self._keep_best(stopping, rung_steps)
                    return
            if rungs := [rung for rung, step in rung_steps.items() if step == loop.step]:
                yield from self._report_rungs(rungs)
            elif time.monotonic() - self._last_report > _REPORT_SECONDS:
                yield self.result()
            # This comes after the rung, so that no checkpoint lies beyond a rung that has not been judged.
            if self._checkpoints.is_due():
                self._position.step = loop.step
                with self._usage.measure("saving"):
                    self._checkpoints.write(self._position, self._state)

    def _state(self) -> dict[str, torch.Tensor]:
        return self._loop.state() | self._carried | (self._stopping.state() if self._stopping else {})

    def _report_rungs(self, rungs: Sequence[int]) -> Iterator[TrialResult]:
        objectives = self._objectives()
        if self._stopping:  # A trial that has begun to overfit is still as good as its best weights.
            objectives = self._stopping.best_of(objectives)
        self._record(named_objectives(self._config.objectives, objectives))
        for rung in rungs if objectives else ():
            yield self.result(rung=rung, objectives=objectives)

    def _keep_best(self, stopping: EarlyStopping, rung_steps: Mapping[int, int]) -> Iterator[TrialResult]:
        """End the fit with its best weights. If other fits follow, its remaining rungs are reported."""
        loop = self._loop
        loop.end_at(loop.step / loop.steps_per_epoch)
        epoch = stopping.restore_best()
        self._stopping, self._scores = None, {}
        if self._is_last_fit:
            self._record({KEPT_EPOCH: epoch})
        elif rungs := [rung for rung, step in rung_steps.items() if step >= loop.step]:
            yield from self._report_rungs(rungs)

    def _record_training(self) -> None:
        metrics = self._loop.take_metrics()
        if not (self._is_last_fit and self._is_last_stage):  # Only the final model's groups are shown.
            metrics = {name: value for name, value in metrics.items() if not name.startswith(GROUPS)}
        prefix = "train" if self._is_last_stage else f"train/{self._loop.stage.name}"
        self._record({f"{prefix}/{name}": value for name, value in metrics.items()})

    def _rung_steps(self) -> dict[int, int]:
        """Return the step of each rung that falls in this fit. Every fit is an equal share of the trial."""
        steps = self._loop.steps
        validation_size = sum(len(self._splits["validation"][domain]) for domain in self._fit.scored_on)
        rung_steps = {}
        for rung in self._config.rungs(steps * self._config.settings.batch_size, validation_size):
            percent_of_fit = rung * len(self._config.fits) - 100 * self._position.fit
            step = math.ceil(percent_of_fit * steps / 100)
            if 0 < percent_of_fit <= 100 and (step < steps or not self._is_last_fit):
                rung_steps[rung] = step
        return rung_steps

    def _end_stage(self, shared_as: str | None) -> dict[str, torch.Tensor]:
        """Move on to the next stage, write a checkpoint there, and return its tensors."""
        position, loop = self._position, self._loop
        with self._usage.measure("evaluation"):
            tensors = loop.hand_over(self._stages[position.stage + 1], self._config)
        if shared_as:
            points = [point for point in position.history if point["step"] > position.earlier_steps]
            curve = [(point["step"] - position.earlier_steps, point["metrics"]) for point in points]
            with self._usage.measure("saving"):
                store_result(self._config.storage, shared_as, StageResult(tensors, loop.steps, curve))
        handover = self._carried | tensors
        self._move_to(position.fit, position.stage + 1, loop.steps)
        self._checkpoints.write(position, lambda: handover)
        return handover

    def _take_over(self, shared: StageResult) -> dict[str, torch.Tensor]:
        """Move on to the next stage as if this one had been trained, and return what it hands over."""
        position = self._position
        for step, metrics in shared.curve:
            progress = self._progress_at(step / shared.steps)
            position.history.append(
                {"step": position.earlier_steps + step, "progress": progress, "metrics": metrics}
            )
        self._move_to(position.fit, position.stage + 1, shared.steps)
        return self._carried | shared.tensors

    def _end_fit(self) -> None:
        position = self._position
        if self._fit.scored_on:
            position.fit_scores.append(self._fit_score(self._validate(self._fit.scored_on)))
        self._test_left_out()
        position.best, position.validations_since_best = None, 0
        self._move_to(position.fit + 1, 0, self._loop.steps)
        self._checkpoints.write(position, dict)

    def _move_to(self, fit: int, stage: int, steps_taken: int) -> None:
        position = self._position
        if loop := self._current_loop:
            prefix = "" if self._is_last_stage else f"Stage {loop.stage.name}: "
            position.notices += [prefix + notice for notice in loop.notices]
        position.fit, position.stage, position.step = fit, stage, 0
        position.earlier_steps += steps_taken
        self._current_loop = None  # Two models need not fit in memory at once.

    def _test_left_out(self) -> None:
        for domain in self._fit.tested_on:
            with self._usage.measure("evaluation"):
                evaluation = self._evaluate(HELD_OUT, domain)
            with self._usage.measure("saving"):
                write_predictions(self._config, HELD_OUT, domain, evaluation.predictions)
            self._record(_flatten(HELD_OUT, {domain: evaluation.metrics}))

    def _finish(self) -> TrialResult:
        loop, position = self._loop, self._position
        notices = list(dict.fromkeys([*position.retreat.notices(), *position.notices, *loop.notices]))
        notices += [
            f"The model has seen the unlabelled text of {domain}, so that domain is not unseen."
            for domain in loop.adapted_to
            if domain not in loop.trained_on
        ]
        notices += self._correction.notices if self._correction else []
        scores: dict[str, dict[str, Mapping[str, float]]] = {}
        calibrated_on = loop.trained_on or self._fit.sources or self._fit.scored_on
        with self._usage.measure("evaluation"):
            evaluations = scoring.final_evaluations(self._evaluate, self._splits, calibrated_on)
            for split, domain, evaluation in evaluations:
                scores.setdefault(split, {})[domain] = evaluation.metrics
                notices += [f"{split}/{domain} {notice}" for notice in evaluation.notices]
                with self._usage.measure("saving"):
                    write_predictions(self._config, split, domain, evaluation.predictions)
        self._scores = scores.get("validation", {})
        self._require_finite(self._scores)
        objectives = self._objectives()
        with self._usage.measure("saving"):
            write_model(self._config, loop.model, loop.model_folder)
        metrics = named_objectives(self._config.objectives, objectives)
        for split, split_scores in scores.items():
            metrics |= _flatten(split, split_scores)
        self._record(metrics)
        domains = {"trained_on": loop.trained_on, "adapted_to": loop.adapted_to}
        return self.result(finished=True, objectives=objectives, notices=notices, **domains)

    def _correct_class_shares(self) -> None:
        loop, fit, class_shares = self._loop, self._fit, self._config.settings.class_shares
        if class_shares == "none" or not loop.trained_on:
            return
        validation = [rows for domain, rows in self._splits["validation"].items() if domain in fit.sources]
        target = [adaptation_text(self._splits)[domain] for domain in fit.targets]
        classes = self._config.task.class_names("")
        with self._usage.measure("evaluation"):
            self._correction = ShareCorrection(
                class_shares, classes, loop.model, loop.predict, validation, target
            )
        self._scores = {}

    def _evaluate(self, split: str, domain: str) -> Evaluation:
        # A source keeps its own class shares, so the search would otherwise punish the correction.
        is_of_source = split in ("validation", HELD_OUT) and domain in self._config.fits[-1].sources
        with self._correction.undone() if self._correction and is_of_source else nullcontext():
            return self._loop.evaluate(split, domain)

    def _validate(self, domains: Sequence[str]) -> list[Mapping[str, float]]:
        """Return the validation scores of these domains. Each is computed once for the same weights."""
        new = {}
        with self._usage.measure("evaluation"):
            for domain in domains:
                if domain not in self._scores:
                    new[domain] = self._evaluate("validation", domain).metrics
        self._require_finite(new)
        self._scores |= new
        if self._is_last_fit:
            self._record(_flatten("validation", new))
        elif not (self._fit.repeat or self._fit.tested_on):
            left_out = {domain: new[domain] for domain in self._fit.scored_on if domain in new}
            self._record(_flatten(HELD_OUT, left_out))
        return [self._scores[domain] for domain in domains]

    def _require_finite(self, scores: Scores) -> None:
        if not all(map(math.isfinite, _flatten("validation", scores).values())):
            raise Diverged("the validation loss is not finite", self._loop.step)

    def _objectives(self) -> list[float]:
        """Return the trial's objectives, if this fit were to end with the weights as they are."""
        fit_scores = list(self._position.fit_scores)
        if self._fit.scored_on:
            fit_scores.append(self._fit_score(self._validate(self._fit.scored_on)))
        # Every domain counts the same, although one fit may be scored on more of them than another.
        weights = [len(fit.scored_on) for fit in self._config.fits if fit.scored_on][: len(fit_scores)]
        return [fmean(values, weights) for values in zip(*fit_scores, strict=True)]

    def _fit_score(self, by_domain: Sequence[Mapping[str, float]]) -> list[float]:
        config = self._config
        return [
            scoring.objective(by_domain, config.task.metric(name), config.worst_domain)
            for name in config.objectives
        ]

    def _record(self, metrics: Mapping[str, float]) -> None:
        # JSON has no NaN. Only a test score can be one here, and test data never decides a trial's fate.
        if finite := {name: value for name, value in metrics.items() if math.isfinite(value)}:
            step = self._position.earlier_steps + self._loop.step
            self._position.history.append({"step": step, "progress": self._progress, "metrics": finite})

    @property
    def _loop(self) -> Loop:
        assert self._current_loop
        return self._current_loop

    @property
    def _fit(self) -> Fit:
        return self._config.fits[self._position.fit]

    @property
    def _is_last_fit(self) -> bool:
        return self._position.fit == len(self._config.fits) - 1

    @property
    def _is_last_stage(self) -> bool:
        return self._position.stage == len(self._stages) - 1

    @property
    def _progress(self) -> float:
        """Return the share of the trial that is done, counting every fit and every stage the same."""
        loop = self._current_loop
        if not loop:
            return self._progress_at(0.0)
        return self._progress_at(loop.step / loop.steps if loop.steps else 1.0)

    def _progress_at(self, of_stage: float) -> float:
        of_fit = (self._position.stage + of_stage) / len(self._stages)
        return (self._position.fit + of_fit) / len(self._config.fits)


def _flatten(split: str, scores: Scores) -> dict[str, float]:
    flat: dict[str, float] = {}
    for domain, metrics in scores.items():
        flat |= {f"{split}/{domain}/{name}": value for name, value in metrics.items()}
    return flat
