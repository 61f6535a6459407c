"""One trial from start or checkpoint to its end, as a stream of reports. It needs no Ray."""

import gc
import math
import time
from collections.abc import Iterator, Mapping
from statistics import fmean
from typing import Any

import torch

from shiftsweep.trainables import outputs, scoring
from shiftsweep.trainables.checkpoints import Checkpoints
from shiftsweep.trainables.config import GROUPS, TrialConfig, TrialResult, named_objectives
from shiftsweep.trainables.examples import Splits
from shiftsweep.trainables.loop import Diverged, Loop
from shiftsweep.trainables.running.packed import PackedRunner
from shiftsweep.trainables.usage import Usage
from shiftsweep.trainables.worker import Worker

_LOSS_POINTS = 20
_REPORT_SECONDS = 2.0

Scores = Mapping[str, Mapping[str, float]]  # domain, then metric


def run_trial(job: TrialConfig, splits: Splits, worker: Worker) -> Iterator[TrialResult]:
    """The last report is `finished`, or has a `failure` if training diverged. Other errors are raised."""
    with Checkpoints(job.storage, job.number, job.checkpoint_seconds) as checkpoints:
        trial = _Trial(job, splits, worker, checkpoints)
        try:
            yield from trial.run()
        except Diverged as error:
            yield trial.report(failure=str(error))


class _Trial:
    def __init__(self, job: TrialConfig, splits: Splits, worker: Worker, checkpoints: Checkpoints) -> None:
        self._job, self._splits, self._worker, self._checkpoints = job, splits, worker, checkpoints
        self._usage = Usage(worker.device)
        self._reported = -math.inf

    def run(self) -> Iterator[TrialResult]:
        """A step that runs out of memory may be half done, so the trial goes back to its checkpoint."""
        parts = 1
        while True:
            try:
                yield from self._from_checkpoint(parts)
                return
            except torch.OutOfMemoryError:
                if self._at.parts >= self._job.settings.batch_size:
                    raise
            parts = 2 * self._at.parts
            vars(self).pop("_loop", None)
            gc.collect()
            self._checkpoints.wait()

    def _from_checkpoint(self, least_parts: int) -> Iterator[TrialResult]:
        self._at, tensors = self._checkpoints.latest()
        self._at.parts = max(self._at.parts, least_parts)
        while True:
            self._fit = self._job.fits[self._at.fit]
            with self._usage.on("setup"):
                self._loop = Loop(
                    self._job.of_fit(self._fit), self._fit, self._splits, self._worker, self._at.parts
                )
            self._validated: tuple[int, Scores] | None = None
            if tensors:
                self._loop.restore(tensors, self._at.step)
                tensors = {}
            yield from self._train()
            if self._on_last_fit:
                yield self._finish()
                return
            self._next_fit()

    def report(self, **fields: Any) -> TrialResult:
        if fields:  # the driver may answer by removing the trial's files
            self._checkpoints.wait()
        self._reported, device = time.monotonic(), self._worker.device
        hardware = {
            "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
            "precision": "bf16" if self._loop.runner.bf16 else "fp32",
            "batches": "packed" if isinstance(self._loop.runner, PackedRunner) else "padded",
        }
        groups = self._loop.method.groups if self._on_last_fit else []
        history, usage = list(self._at.history), self._usage.figures()
        return TrialResult(self._progress, history, groups=groups, hardware=hardware, usage=usage, **fields)

    def _train(self) -> Iterator[TrialResult]:
        loop = self._loop
        rungs = self._rung_steps()
        while loop.step < loop.steps:
            reached = [rung for rung, step in rungs.items() if step == loop.step + 1]
            with self._usage.on("training"):
                self._usage.tokens += loop.train_step()
                if loop.step % math.ceil(loop.steps / _LOSS_POINTS) == 0 or loop.step == loop.steps:
                    self._record_training()
            if reached:
                objectives = self._objectives(self._validate())
                self._record(named_objectives(self._job.objectives, objectives))
                yield from (self.report(rung=rung, objectives=objectives) for rung in reached)
            elif time.monotonic() - self._reported > _REPORT_SECONDS:
                yield self.report()
            # After the rung, so that no checkpoint lies beyond a rung that has not been judged.
            if self._checkpoints.due():
                self._at.step = loop.step
                with self._usage.on("saving"):
                    self._checkpoints.write(self._at, loop.state)

    def _record_training(self) -> None:
        # Each fit has groups of its own, and only those of the last are shown.
        metrics = self._loop.take_metrics()
        shown = (name for name in metrics if self._on_last_fit or not name.startswith(GROUPS))
        self._record({f"train/{name}": metrics[name] for name in shown})

    def _rung_steps(self) -> dict[int, int]:
        """The step of each rung that falls in this fit. Every fit is an equal share of the trial."""
        validated = sum(len(self._splits["validation"][domain]) for domain in self._fit.scored_on)
        rungs = self._job.rungs(self._loop.steps * self._job.settings.batch_size, validated)
        percents = {rung: rung * len(self._job.fits) - 100 * self._at.fit for rung in rungs}
        steps = {
            rung: math.ceil(percent * self._loop.steps / 100)
            for rung, percent in percents.items()
            if 0 < percent <= 100
        }
        return {
            rung: step for rung, step in steps.items() if step < self._loop.steps or not self._on_last_fit
        }

    def _next_fit(self) -> None:
        self._at.fit_scores.append(self._fit_score(self._validate()))
        self._at.earlier_steps += self._loop.steps
        self._at.fit, self._at.step = self._at.fit + 1, 0
        del self._loop  # two models need not fit in memory at once
        self._checkpoints.write(self._at, dict)

    def _finish(self) -> TrialResult:
        loop = self._loop
        notices = loop.notices + [
            f"The model has seen the unlabelled text of {domain}, so that domain is not unseen."
            for domain in loop.adapted_to
            if domain not in loop.trained_on
        ]
        scores: dict[str, dict[str, Mapping[str, float]]] = {}
        calibrated_on = loop.trained_on or self._fit.sources or self._fit.scored_on
        with self._usage.on("evaluation"):
            for split, domain, evaluation in scoring.final_evaluations(
                loop.evaluate, self._splits, calibrated_on
            ):
                scores.setdefault(split, {})[domain] = evaluation.metrics
                notices += [f"{split}/{domain} {notice}" for notice in evaluation.notices]
                with self._usage.on("saving"):
                    outputs.write_predictions(self._job, split, domain, evaluation.predictions)
        self._require_finite(scores.get("validation", {}))
        objectives = self._objectives(scores.get("validation", {}))
        with self._usage.on("saving"):
            outputs.write_model(self._job, loop.model, loop.model_folder)
        metrics = named_objectives(self._job.objectives, objectives)
        for split, by_domain in scores.items():
            metrics |= _flat(split, by_domain)
        self._record(metrics)
        return self.report(
            finished=True,
            objectives=objectives,
            notices=notices,
            trained_on=self._loop.trained_on,
            adapted_to=self._loop.adapted_to,
        )

    def _validate(self) -> Scores:
        """The scores that this fit gives the objective, worked out and recorded once for a step."""
        if self._validated is None or self._validated[0] != self._loop.step:
            with self._usage.on("evaluation"):
                scores = {
                    name: self._loop.evaluate("validation", name).metrics for name in self._fit.scored_on
                }
            self._require_finite(scores)
            if not self._fit.repeat:
                self._record(_flat("validation" if self._on_last_fit else "held_out", scores))
            self._validated = (self._loop.step, scores)
        return self._validated[1]

    def _require_finite(self, scores: Scores) -> None:
        if not all(math.isfinite(value) for metrics in scores.values() for value in metrics.values()):
            raise Diverged("the validation loss", self._loop.step)

    def _objectives(self, scores: Scores) -> list[float]:
        current = [self._fit_score(scores)] if self._fit.scored_on else []
        fit_scores = [*self._at.fit_scores, *current]
        # Every domain counts alike, although one fit may be scored on more of them than another.
        weights = [len(fit.scored_on) for fit in self._job.fits[: len(fit_scores)]]
        return [fmean(values, weights) for values in zip(*fit_scores, strict=True)]

    def _fit_score(self, scores: Scores) -> list[float]:
        job, own = self._job, [scores[domain] for domain in self._fit.scored_on]
        return [
            scoring.objective(own, job.task.metric(metric), job.worst_domain) for metric in job.objectives
        ]

    def _record(self, metrics: Mapping[str, float]) -> None:
        # JSON has no NaN. Only a test score can be one here, and test data never decides a trial's fate.
        if finite := {name: value for name, value in metrics.items() if math.isfinite(value)}:
            step = self._at.earlier_steps + self._loop.step
            self._at.history.append({"step": step, "progress": self._progress, "metrics": finite})

    @property
    def _on_last_fit(self) -> bool:
        return self._at.fit == len(self._job.fits) - 1

    @property
    def _progress(self) -> float:
        within = self._loop.step / self._loop.steps if self._loop.steps else 1.0
        return (self._at.fit + within) / len(self._job.fits)


def _flat(split: str, scores: Scores) -> dict[str, float]:
    return {
        f"{split}/{domain}/{metric}": value
        for domain, metrics in scores.items()
        for metric, value in metrics.items()
    }
