"""The defaults that follow from a sweep's other keys, its data and its models."""

import math
from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from shiftsweep.analysis.metrics.classes import is_per_class
from shiftsweep.infra.errors import listed
from shiftsweep.infra.models import ModelFiles
from shiftsweep.sweeps.config.distributions import Choice
from shiftsweep.sweeps.config.document import Document
from shiftsweep.sweeps.config.space import Space
from shiftsweep.sweeps.config.spec import SearchSpec, Spec
from shiftsweep.sweeps.data.corpus import Corpus
from shiftsweep.sweeps.planning.models import stage_models
from shiftsweep.sweeps.wording import counted
from shiftsweep.trainables.settings import LORA_LEARNING_RATE, TrainingSettings
from shiftsweep.trainables.tasks.language_model.scratch import Shape
from shiftsweep.trainables.tokenizers import load_tokenizer

DEFAULT_TRIALS = 20
MOST_GRID_POINTS = 100_000


def default_rate(model: str, lora_rank: int) -> float:
    if shape := Shape.named(model):
        return shape.learning_rate
    return LORA_LEARNING_RATE if lora_rank else TrainingSettings.learning_rate


def resolve_defaults(
    document: Document, spec: Spec, space: Space, corpus: Corpus, limits: Mapping[str, int]
) -> Space:
    """Fill in the defaults of a space without groups. `limits` has each model's longest input."""
    models = space.candidates("model")
    others = [name for names in stage_models(space).values() for name in names]
    limits = {name: limits[name] for name in (*models, *others)}
    ranks = space.candidates("lora.rank")
    if max(ranks) and any(map(Shape.named, limits)):
        problem = "would freeze the random weights of a model from scratch. Remove it, or name a model."
        raise document.error(("params", "lora"), problem)
    defaults = {"max_length": _settled_max_length(document, spec, space, limits)}
    if space.candidates("sources") == [None]:
        defaults["sources"] = Choice([list(corpus.sizes("train"))])
    if "learning_rate" not in spec.params:
        rates = {default_rate(model, min(ranks)) for model in models}
        if len(rates) > 1:
            problem = (
                f"is missing, and the models' defaults differ. Write {{choice: {sorted(rates)}}}, or a range."
            )
            raise document.error(("params", "learning_rate"), problem)
        defaults["learning_rate"] = Choice(list(rates))
        if min(ranks) == 0 < max(ranks):
            space = replace(space, lora_rate=LORA_LEARNING_RATE)
    return replace(space, dimensions={**space.dimensions, **defaults})


def rate_notices(space: Space) -> list[str]:
    if not space.lora_rate:
        return []
    (rate,) = space.candidates("learning_rate")
    return [
        f"The default learning_rate is {space.lora_rate:g} for trials with LoRA, and {rate:g} for the others."
    ]


def with_comparable_objective(search: SearchSpec, models: Mapping[str, ModelFiles]) -> SearchSpec:
    """Rank language models by bits per byte if their tokenisers differ, as a token is then no common unit."""
    if len(models) > 1:
        first, *others = (load_tokenizer(model.folder).get_vocab() for model in models.values())
        if any(vocabulary != first for vocabulary in others):
            return search.model_copy(update={"objective": ["bits_per_byte"]})
    return search


def resolve_search(document: Document, search: SearchSpec, space: Space, metrics: list[str]) -> SearchSpec:
    search = search.model_copy(update={"objective": search.objective or metrics[:1]})
    for metric in search.objective:
        if metric not in metrics and not is_per_class(metric):
            problem = f"is {metric}, which is not a metric of this task. Use one of: {listed(metrics)}."
            if "recall" in metrics:
                problem += " For one class, write f1.<class>, precision.<class> or recall.<class>."
            if near := get_close_matches(metric, metrics, n=1, cutoff=0.85):
                problem += f" Did you mean {near[0]}?"
            raise document.error(("search", "objective"), problem)
        if search.objective.count(metric) > 1:
            raise document.error(("search", "objective"), f"has {metric} twice. Remove one.")
    several = len(search.objective) > 1
    if several and search.pruner not in (None, "none"):
        problem = f"is {search.pruner}, but several objectives cannot be pruned. Remove it, or keep one."
        raise document.error(("search", "pruner"), problem)
    # Pruning a recipe's unlucky seeds would flatter its mean.
    unpruned = several or search.sampler == "grid" or "sources" in space.searched or space.repeats_recipes()
    pruner = search.pruner or ("none" if unpruned or search.select_on == "unlabelled" else "asha")
    return search.model_copy(update={"pruner": pruner})


def resolve_trials(document: Document, search: SearchSpec, space: Space) -> tuple[int, list[str]]:
    is_grid, size = search.sampler == "grid", space.size()
    if is_grid:
        _check_grid(document, space, size)
    trials = int(min(search.trials or (size if is_grid else max(DEFAULT_TRIALS, len(search.first))), size))
    notices = []
    if trials < (search.trials or 0):
        notices.append(f"The settings make only {counted(trials, 'point')}, and none is run twice.")
    elif is_grid and trials < size:
        notices.append(f"The grid has {size:,} points, of which {trials:,} are run.")
    if trials < len(space.blocks):
        problem = f"is {trials}, but each of the {len(space.blocks)} methods needs one. Raise it."
        raise document.error(("search", "trials"), problem)
    if trials < min(len(search.first), size):
        raise document.error(
            ("search", "trials"), f"is {trials}, but `first` lists {len(search.first)}. Raise it."
        )
    return trials, notices


def _check_grid(document: Document, space: Space, size: float) -> None:
    if math.isinf(size):
        name = next(
            key for group in space.plain for key in group.searched if group.dimensions[key].values is None
        )
        problem = "is a continuous range, which a grid cannot list. Use `choice`, or another sampler."
        raise document.error(("params", *name.split(".", 1)), problem)
    if size > MOST_GRID_POINTS:
        problem = f"is a grid of {size:,} points, over the limit of {MOST_GRID_POINTS:,}. Use tpe or random."
        raise document.error(("search", "sampler"), problem)


def _settled_max_length(document: Document, spec: Spec, space: Space, limits: Mapping[str, int]) -> Any:
    longest = max(space.candidates("max_length"))
    name = min(limits, key=limits.__getitem__)
    if "max_length" not in spec.params:
        return Choice([min(longest, limits[name])])
    if longest > limits[name]:
        problem = f"is {longest}, but {name} takes at most {limits[name]} tokens. Lower it."
        raise document.error(("params", "max_length"), problem)
    return space.dimensions["max_length"]
