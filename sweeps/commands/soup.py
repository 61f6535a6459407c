"""The `soup` command, which averages the kept trials' weights greedily (Wortsman et al. 2022)."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, cast

import pyarrow.parquet as pq
import torch

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.models import ModelFiles
from shiftsweep.infra.passwords import without_passwords
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.config.arms import has_class_shares
from shiftsweep.sweeps.data.tokenising import Encoder
from shiftsweep.sweeps.planning.fits import fits_for
from shiftsweep.sweeps.result_types import SoupResult
from shiftsweep.sweeps.store.editing import editing_sweep
from shiftsweep.sweeps.store.kept_models import KeptModels
from shiftsweep.sweeps.store.provenance import has_own_weights
from shiftsweep.sweeps.store.records import TrialRecord, best_trial
from shiftsweep.sweeps.store.results import score_parts
from shiftsweep.sweeps.store.soup import RESULT, SOUP
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.trainables import scoring
from shiftsweep.trainables.config import file_stem, trial_folder
from shiftsweep.trainables.evaluator import Evaluator
from shiftsweep.trainables.running.padded import PaddedRunner
from shiftsweep.trainables.running.precision import scoring_precision
from shiftsweep.trainables.running.runner import best_device
from shiftsweep.trainables.tasks.base import Evaluation
from shiftsweep.trainables.tokenizers import save_tokenizer

Weights = Mapping[str, torch.Tensor]

_CAUTION = (
    "The soup was chosen on the validation data, so its scores there are partly luck. Its test scores are "
    "one model's, and no verdict."
)


def make_soup(folder: Path) -> SoupResult:
    with editing_sweep(folder) as (sweep, separated):
        records, notices = _candidates(sweep)
        best = best_trial(sweep.completed, sweep.ledger.directions)
        with _own_weights(records[0], sweep.storage) as kept:
            soup = _Soup(sweep, records, kept).make(notices, best.number if best else None)
        return cast(SoupResult, soup | {"notices": [*separated, *soup["notices"]]})


@contextmanager
def _own_weights(record: TrialRecord, storage: Storage) -> Iterator[Path]:
    with storage.fetch(trial_folder(record.number, "model")) as model:
        if not has_own_weights(record, storage, model):
            place = without_passwords(storage.location(trial_folder(record.number, "model")))
            raise InputError(
                f"The weights in {place} are not those that trial {record.number} saved. "
                "Delete that folder, and the soup is made without the trial."
            )
        yield model


def _candidates(sweep: Sweep) -> tuple[list[TrialRecord], list[str]]:
    """Return the best group of kept trials that share a model, seed and sources, and any notices."""
    stored = set(sweep.storage.names("trials"))
    kept = [
        record
        for record in sweep.completed
        if record.objectives and record.trained_on and str(record.number) in stored
        if sweep.storage.has(trial_folder(record.number, "model/config.json"))
    ]
    notices = []
    if corrected := [record for record in kept if has_class_shares(record.params)]:
        kept = [record for record in kept if record not in corrected]
        numbers = listed(record.number for record in corrected)
        notices.append(f"Left out, as source validation cannot judge `class_shares`: trial {numbers}.")
    by_start: dict[object, list[TrialRecord]] = {}
    for record in kept:
        start = record.params["model"], record.params["seed"], frozenset(record.trained_on)
        by_start.setdefault(start, []).append(record)
    if not (chosen := next((group for group in by_start.values() if len(group) > 1), None)):
        kept_by = f"only trials {listed(record.number for record in kept)} have" if kept else "no trial has"
        besides = " without `class_shares`" if corrected else ""
        raise InputError(
            f"A soup needs two trained and validated trials with the same model, seed and sources, and "
            f"{kept_by} kept weights{besides}. Raise `keep`, and `run` more trials."
        )
    others = sorted({record.number for record in kept} - {record.number for record in chosen})
    if others:
        notices.append(f"Left out for another model, seed or sources: trial {listed(others)}.")
    return chosen, notices


class _Soup:
    """It runs with the params of the first of its `records`, whose `model` folder is `kept`."""

    def __init__(self, sweep: Sweep, records: Sequence[TrialRecord], kept: Path) -> None:
        self._storage, self._records, self._kept = sweep.storage, records, kept
        self._search, self._leader = sweep.config.search, records[0]
        self._models = models = KeptModels(sweep)
        params, device = self._leader.params, best_device()
        self._batch_size = 2 * params["batch_size"]
        precision = scoring_precision(device, self._leader.hardware["precision"])
        model = models.load(self._leader, kept).eval().to(device)
        self._runner = PaddedRunner(model, precision, models.task.output_kind)
        files = ModelFiles(kept, None, sweep.manifest.models[params["model"]].fingerprint)
        self._splits = Encoder(models.task, files, params["max_length"]).splits(models.corpus)
        # The weights have seen every source, so none can be left out.
        rule = (
            "sources" if self._search.select_on in ("leave_one_out", "unlabelled") else self._search.select_on
        )
        self._judged_on = fits_for(params, rule, models.corpus, common=sweep.ledger.basis.get("domains", []))[
            -1
        ].scored_on
        self._metric = self._search.objective[0]
        self._sign = -1 if models.task.metric(self._metric).direction == "maximize" else 1

    def make(self, notices: list[str], best: int | None) -> dict[str, Any]:
        weights, tried = greedy_soup(self._ingredients(), self._cost)
        self._load(weights)
        evaluations = list(scoring.final_evaluations(self._evaluate, self._splits, self._leader.trained_on))
        metrics = {
            f"{split}/{domain}/{name}": value
            for split, domain, evaluation in evaluations
            for name, value in evaluation.metrics.items()
            if math.isfinite(value)
        }
        candidates = [
            {
                "trial": record.number,
                "objective": self._sign * cost if math.isfinite(cost) else None,
                "taken": is_taken,
            }
            for record, (cost, is_taken) in zip(self._records, tried, strict=True)
        ]
        taken = [candidate for candidate in candidates if candidate["taken"]]
        result = {
            "trials": [candidate["trial"] for candidate in taken],
            "candidates": candidates,
            "best": best,  # This shows later whether the soup is outdated.
            "metric": self._metric,
            "judged_on": list(self._judged_on),
            "metrics": {"objective": taken[-1]["objective"], **metrics},
            "leader_metrics": {
                name: value for name, value in self._leader.metrics.items() if score_parts(name)
            },
            "notices": [*notices, _CAUTION],
        }
        self._store(result, evaluations)
        parts = {"weights": "model", "predictions": "predictions"}
        return result | {
            key: without_passwords(self._storage.location(f"{SOUP}/{folder}"))
            for key, folder in parts.items()
        }

    def _ingredients(self) -> Iterator[Weights]:
        yield {name: tensor.to("cpu", copy=True) for name, tensor in self._runner.model.state_dict().items()}
        for record in self._records[1:]:
            with _own_weights(record, self._storage) as kept:
                yield self._models.load(record, kept).state_dict()

    def _load(self, weights: Weights) -> None:
        self._runner.model.load_state_dict(weights)
        self._evaluator: Evaluator | None = None

    def _cost(self, weights: Weights) -> float:
        self._load(weights)
        scores = [self._evaluate("validation", name).metrics for name in self._judged_on]
        is_worst = self._search.select_on == "worst_source"
        return self._sign * scoring.objective(scores, self._models.task.metric(self._metric), is_worst)

    @torch.no_grad()
    def _evaluate(self, split: str, domain: str) -> Evaluation:
        while True:
            try:
                self._evaluator = self._evaluator or Evaluator(
                    self._models.task, self._runner, self._splits, self._leader.trained_on, self._batch_size
                )
                return self._evaluator(split, domain)
            except torch.OutOfMemoryError:  # Its trials may have used gradient accumulation.
                if self._batch_size == 1:
                    raise
                self._batch_size //= 2
                self._evaluator = None

    def _store(self, result: dict[str, Any], evaluations: Sequence[tuple[str, str, Evaluation]]) -> None:
        """Store the soup. The result is written last, and so shows that the rest is whole."""
        storage = self._storage.claim()
        for name in (RESULT, SOUP):
            storage.remove(name)
        with storage.commit(f"{SOUP}/model") as folder:
            self._runner.model.save_pretrained(folder)
            save_tokenizer(self._kept, folder)
        for split, domain, evaluation in evaluations:
            with storage.commit(f"{SOUP}/predictions/{split}/{file_stem(domain)}.parquet") as path:
                pq.write_table(evaluation.predictions, path)
        with storage.commit(RESULT) as path:
            path.write_text(json.dumps(result, indent=2))


class Tried(NamedTuple):
    cost: float  # This is the cost of the soup with the ingredient.
    is_taken: bool


def greedy_soup(
    ingredients: Iterable[Weights], cost_of: Callable[[Weights], float]
) -> tuple[Weights, list[Tried]]:
    """Average the ingredients, which come best first. Each joins the mean unless that raises the cost."""
    remaining = iter(ingredients)
    soup = next(remaining)
    taken = [Tried(cost_of(soup), True)]
    tried = list(taken)
    for weights in remaining:
        mean = {
            name: tensor.lerp(weights[name], 1 / (len(taken) + 1)) if tensor.is_floating_point() else tensor
            for name, tensor in soup.items()
        }
        cost = cost_of(mean)
        tried.append(Tried(cost, cost <= taken[-1].cost))
        if tried[-1].is_taken:
            soup = mean
            taken.append(tried[-1])
    return soup, tried
