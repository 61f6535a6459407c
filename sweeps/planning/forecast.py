"""Forecasting a sweep's time and disk space, from a few real steps on this machine."""

import math
import random
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile, zip_longest
from statistics import fmean

import numpy as np
import torch
from numpy.typing import NDArray

from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.config.distributions import draw
from shiftsweep.sweeps.config.space import Params
from shiftsweep.sweeps.planning.allocation import Allocation
from shiftsweep.sweeps.planning.plan import Plan
from shiftsweep.trainables.config import Fit, TrialConfig
from shiftsweep.trainables.loop import Loop
from shiftsweep.trainables.running.packed import PackedRunner
from shiftsweep.trainables.running.runner import best_device
from shiftsweep.trainables.stages import Pretraining, Stage, stages_of
from shiftsweep.trainables.tasks.pretrained import config_of
from shiftsweep.trainables.worker import Worker

_SAMPLED_TRIALS = 50
_TIMED_SECONDS = 4.0
_MOST_TIMED_STEPS = 20
_START_SECONDS = 20.0  # The libraries, Ray and its workers take this long to start.
_TRAINING_PER_EVALUATION = 3  # A backward pass costs two forward passes.
# A running trial holds two checkpoints and writes a third, each with the optimiser's two moments.
_COPIES_WHILE_RUNNING = 9
_PREDICTION_BYTES_PER_CELL = 10


def forecast_seconds(plan: Plan, allocation: Allocation) -> float:
    """Return the time of all trials, without any early end and on this machine's kind of device."""
    rng = random.Random(0)
    trials = [plan.space.sample(lambda _name, values: draw(values, rng)) for _ in range(_SAMPLED_TRIALS)]
    seconds = []
    for model in {params["model"] for params in trials}:
        # Only one length is timed for each model, as each length would have to be tokenised.
        of_model = [params for params in trials if params["model"] == model]
        typical = sorted(of_model, key=lambda params: (params["max_length"], params["batch_size"]))[
            len(of_model) // 2
        ]
        meter = _Meter(plan, typical, allocation)
        shared = Counter(key for params in of_model for key in meter.shared_stages(params))
        # A stage that only one sampled trial has probably comes from a continuous range.
        sharers = {key: count * plan.trials / len(trials) for key, count in shared.items() if count > 1}
        seconds += [meter.seconds(params, sharers) for params in of_model]
    return _START_SECONDS + fmean(seconds) * math.ceil(plan.trials / allocation.parallel)


def forecast_bytes(plan: Plan, allocation: Allocation) -> int:
    weights = max(plan.models[name].weight_bytes for name in plan.space.candidates("model"))
    trains = max(plan.space.candidates("epochs")) > 0
    keeps_all = plan.spec.keep and plan.spec.search.select_on == "unlabelled"  # That lasts until the end.
    kept = plan.trials if keeps_all else min(plan.spec.keep, plan.trials)
    copies = kept + allocation.parallel * (_COPIES_WHILE_RUNNING if trains else 1)
    predicted = sum(len(part.rows) for part in plan.corpus.parts if part.split != "train")
    # MLflow has a second copy.
    predictions = (
        2 * plan.trials * predicted * (len(plan.corpus.classes.names) + 1) * _PREDICTION_BYTES_PER_CELL
    )
    if max(plan.space.candidates("pretrain.epochs")):
        deciding = [name for name in plan.space.searched if name.startswith(("pretrain.", "seed", "model"))]
        counts = [len(plan.space.dimensions[name].values or ()) for name in deciding]
        copies += min(plan.trials, math.prod(counts))
    return weights * copies + predictions + sum(part.rows.nbytes for part in plan.corpus.parts)


class _Meter:
    def __init__(self, plan: Plan, typical: Params, allocation: Allocation) -> None:
        self._plan, self._splits = plan, plan.splits(typical)
        self._work: dict[str, tuple[float, float]] = {}
        # Only the time counts, so the learning rate is one that cannot diverge.
        config = plan.trial_config(0, typical | {"learning_rate": 1e-9}, Storage(""))
        threads = torch.get_num_threads()
        torch.set_num_threads(allocation.threads)
        try:
            began = time.perf_counter()
            device = best_device() if allocation.gpus else torch.device("cpu")
            stage = replace(stages_of(config)[-1], data=None, frozen=None)
            loop = Loop(config, config.fits[-1], self._splits, Worker(device), stage=stage)
            self._is_packed = isinstance(loop.runner, PackedRunner)
            self._per_fit = time.perf_counter() - began
            self._per_token = self._training_pace(loop, config) if loop.steps else self._evaluation_pace(loop)
        finally:
            torch.set_num_threads(threads)

    def shared_stages(self, params: Params) -> list[str]:
        """Return a key for each of the first stages that trials may share."""
        config, keys = self._plan.trial_config(0, params, Storage("")), [""]
        for stage in takewhile(lambda stage: stage.shared, stages_of(config)[:-1]):
            keys.append(
                repr((keys[-1], stage.name, stage.model, stage.configure(config).settings, config.lora))
            )
        return keys[1:]

    def seconds(self, params: Params, sharers: Mapping[str, float]) -> float:
        """Return a trial's time. `sharers` has the number of trials that pay for each shared stage."""
        config = self._plan.trial_config(0, params, Storage(""))
        tokens = {
            (split, domain): float(examples.lengths.sum())
            for split, by_domain in self._splits.items()
            for domain, examples in by_domain.items()
        }
        evaluated = sum(count for (split, _), count in tokens.items() if split != "train")
        trained = 0.0
        for fit in config.fits if config.settings.epochs else ():
            for stage, key in zip_longest(stages_of(config), self.shared_stages(params)):
                work = stage.configure(config).settings.epochs * self._pass(params, config, fit, stage)
                trained += work / max(sharers.get(key, 1), 1)
            passes = config.settings.epochs * (1 + params["augment.ratio"])
            rungs = config.rungs(
                passes * self._rows("train", fit.sources), self._rows("validation", fit.scored_on)
            )
            if every := config.early_stopping.every:
                steps = math.ceil(self._rows("train", fit.sources) / config.settings.batch_size)
                validations = math.ceil(config.settings.epochs * min(1 / every, steps))
                evaluated += validations * sum(tokens["validation", name] for name in fit.stopped_on)
            evaluated += (
                len(rungs) / len(config.fits) * sum(tokens["validation", name] for name in fit.scored_on)
            )
        return len(config.fits) * self._per_fit + self._per_token * (
            trained + evaluated / _TRAINING_PER_EVALUATION
        )

    def _pass(self, params: Params, config: TrialConfig, fit: Fit, stage: Stage) -> float:
        """Return the work of one epoch of a stage, in tokens of the trial's own model."""
        size = config.settings.batch_size
        labelled = self._epoch("train", fit.sources, size)
        own_work, head_work = self._work_per_token(params["model"])
        if isinstance(stage, Pretraining):
            text = {"sources": labelled, "target": self._epoch("unlabelled", fit.targets, size)}
            return text.get(config.pretrain.text, sum(text.values())) * (
                1 + stage.masking * head_work / own_work
            )
        tokens = float(labelled * (1 + params["augment.ratio"]))
        if fit.unlabelled and stage.unlabelled_batches:
            tokens *= 2
        elif (
            stage.data
        ):  # It is taken to train on all the unlabelled text that it may read, as a student does.
            tokens += self._epoch("unlabelled", fit.unlabelled, size)
        return tokens * self._work_per_token(stage.model or params["model"])[0] / own_work

    def _work_per_token(self, model: str) -> tuple[float, float]:
        """Return roughly the multiplications of a Transformer's layers, and those of a masked-LM head."""
        if model not in self._work:
            config = config_of(self._plan.models[model].folder).get_text_config()
            self._work[model] = self._plan.prior.sizes[model], config.vocab_size * config.hidden_size
        return self._work[model]

    def _rows(self, split: str, domains: Sequence[str]) -> int:
        return sum(len(self._splits[split][domain]) for domain in domains)

    def _epoch(self, split: str, domains: Sequence[str], batch_size: int) -> float:
        if not domains:
            return 0.0
        lengths = np.concatenate([self._splits[split][domain].lengths for domain in domains])
        return float(lengths.sum() * self._padding(lengths, batch_size))

    def _padding(self, lengths: NDArray[np.int64], batch_size: int) -> float:
        """Return how many tokens a batch computes for each of its real tokens."""
        if self._is_packed:
            return 1.0
        batches = np.random.default_rng(0).choice(lengths, (200, min(batch_size, len(lengths))))
        return float(batches.max(axis=1).mean() / lengths.mean())

    def _training_pace(self, loop: Loop, config: TrialConfig) -> float:
        if loop.paths()["steps"] == "graphs":  # Each new shape is captured, so a second pass is timed.
            while loop.step < min(loop.steps, _MOST_TIMED_STEPS):
                loop.train_step()
            loop.take_metrics()
            loop.step = 0
        elif loop.steps > 1:
            loop.train_step()  # The first step allocates memory, so it is not timed.
            loop.take_metrics()
        began, tokens = time.perf_counter(), 0
        while loop.step < min(loop.steps, _MOST_TIMED_STEPS) and time.perf_counter() - began < _TIMED_SECONDS:
            tokens += loop.train_step()
        loop.take_metrics()  # This waits for the device.
        lengths = np.concatenate(
            [self._splits["train"][source].lengths for source in config.fits[-1].sources]
        )
        return (time.perf_counter() - began) / tokens / self._padding(lengths, config.settings.batch_size)

    def _evaluation_pace(self, loop: Loop) -> float:
        examples = next(iter(next(iter(self._splits.values())).values()))
        batch = [examples[index] for index in range(min(len(examples), 16))]
        with torch.no_grad():
            began = time.perf_counter()
            self._plan.task.run(loop.runner, batch).features_BH.cpu()
        lengths = [len(example.tokens) for example in batch]
        tokens = sum(lengths) if self._is_packed else len(batch) * max(lengths)
        return _TRAINING_PER_EVALUATION * (time.perf_counter() - began) / tokens
