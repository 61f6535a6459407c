"""A sweep file checked against its data and models, with every default filled in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from shiftsweep.infra.errors import InputError, suggest
from shiftsweep.infra.models import ModelFiles
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.data.corpus import Corpus
from shiftsweep.sweeps.data.preparing import prepare_corpus
from shiftsweep.sweeps.data.readers import READERS
from shiftsweep.sweeps.data.tokenising import Encoder
from shiftsweep.sweeps.file.document import Document
from shiftsweep.sweeps.file.params import adapter, read_space
from shiftsweep.sweeps.file.spec import SearchSpec, Spec
from shiftsweep.sweeps.models import longest_inputs, pretrained_models, untrained_models
from shiftsweep.sweeps.search.distributions import Choice
from shiftsweep.sweeps.search.space import Space, nested
from shiftsweep.sweeps.selection import (
    check_fits,
    fits_for,
    possible_sources,
    sources_of,
    without_lone_mixtures,
)
from shiftsweep.trainables.augmentation.settings import AUGMENT, AugmentSettings
from shiftsweep.trainables.examples import Examples, Splits
from shiftsweep.trainables.job import Job
from shiftsweep.trainables.methods import find_method
from shiftsweep.trainables.settings import TrainingSettings
from shiftsweep.trainables.tasks.base import Task
from shiftsweep.trainables.tasks.classification import head
from shiftsweep.trainables.tasks.language_model.scratch import Shape

DEFAULT_TRIALS = 20
MOST_GRID_POINTS = 100_000


@dataclass(frozen=True)
class Plan:
    spec: Spec
    space: Space
    corpus: Corpus
    task: Task
    models: Mapping[str, ModelFiles]
    notices: Sequence[str]

    @property
    def trials(self) -> int:
        assert self.spec.search.trials
        return self.spec.search.trials

    @property
    def directions(self) -> list[str]:
        return [self.task.directions[metric] for metric in self.spec.search.objective]

    def written(self) -> dict[str, Any]:
        """The sweep file that means the same whatever the defaults are."""
        params = nested({name: found.written() for name, found in self.space.dimensions.items()})
        # Only a domain's own keys, since a split inherits the ones that it does not set.
        domains = {name: domain.model_dump(exclude_unset=True) for name, domain in self.spec.domains.items()}
        return self.spec.model_dump() | {"model": params.pop("model"), "domains": domains, "params": params}

    def splits(self, params: Mapping[str, Any]) -> Splits:
        """Without augmentation."""
        return self._encoder(params).splits(self.corpus)

    def augmented(self, params: Mapping[str, Any]) -> dict[str, Examples]:
        """The training examples of the sources that this point augments."""
        settings = AugmentSettings(**nested(params)[AUGMENT])
        if not (settings.ratio and params["epochs"]):
            return {}
        encoder, sources = self._encoder(params), sources_of(params["sources"], self.corpus)
        parts = self.corpus.parts_of("train", sources)
        return {part.domain: encoder.augmented(part, settings, params["seed"]) for part in parts}

    def _encoder(self, params: Mapping[str, Any]) -> Encoder:
        return Encoder(self.task, self.models[params["model"]], params["max_length"])

    def job(self, number: int, params: Mapping[str, Any], storage: Storage) -> Job:
        blocks = nested(params)
        model = self.models[blocks.pop("model")]
        del blocks[AUGMENT]
        method = find_method(params["method"])
        method_settings = adapter(method.settings_class).validate_python(blocks.pop(method.name, {}))
        search = self.spec.search
        return Job(
            number=number,
            task=self.task,
            model=Storage(str(model.folder)),
            settings=adapter(TrainingSettings).validate_python(blocks),
            method=method,
            method_settings=method_settings,
            fits=fits_for(params, search.select_on, self.corpus, method.unlabelled_domains(method_settings)),
            domains=self.corpus.domains,
            objectives=search.objective,
            worst_domain=search.select_on == "worst_source",
            storage=storage,
            may_be_pruned=search.pruner != "none",
            checkpoint_seconds=self.spec.resources.checkpoint_seconds,
        )


def make_plan(
    document: Document,
    spec: Spec,
    base: Path,
    revisions: Mapping[str, str | None],
    corpus: Corpus | None,
    model_copies: Mapping[str, Path],
) -> Plan:
    """`revisions` pins hub models by name. `corpus` and `model_copies` stand in for files that are gone."""
    space = read_space(document, spec, base)
    reader = READERS[spec.task]()
    kind, names = reader.task_class, space.candidates("model")
    search = _settled_search(document, spec.search, space, list(kind.directions))
    if kind.predicts_tokens and max(space.candidates("ece_penalty")):
        raise document.error(("params", "ece_penalty"), "means nothing for a language model. Remove it.")
    with document.blaming("model"):
        models = pretrained_models(names, kind, base, revisions, model_copies)
        limits = longest_inputs(models, kind)
    corpus = corpus or prepare_corpus(document, spec, base, reader, _head_classes(space, models))
    with document.blaming("params", "sources"):
        training = possible_sources(space, corpus)
    with document.blaming("model"):
        untrained = untrained_models(names, training)
        models, limits = models | untrained, limits | longest_inputs(untrained, kind)
    task = reader.task(corpus)
    notices = [*corpus.notices, *_checked_heads(document, space, task, models)]
    if task.predicts_tokens and len(names) > 1 and search.objective != ["bits_per_byte"]:
        notices.append(
            "Perplexity and loss compare only models with one tokeniser; bits_per_byte compares any."
        )

    space = without_lone_mixtures(_with_defaults(document, spec, space, corpus, limits), corpus)
    trials, remarks = _settled_trials(document, search, space)
    notices += [*remarks, *check_fits(document, space, search.select_on, corpus)]
    search = search.model_copy(update={"trials": trials})
    spec = spec.model_copy(update={"search": search, "labels": list(corpus.classes.names) or None})
    return Plan(spec, space, corpus, task, models, notices)


def _checked_heads(
    document: Document, space: Space, task: Task, models: Mapping[str, ModelFiles]
) -> list[str]:
    notices = []
    for name, model in models.items():
        try:
            remarks = task.check_head(model.folder, untrained=min(space.candidates("epochs")) == 0)
        except InputError as error:
            raise document.error(("model",), f"is {name}, but {error}") from None
        notices += [f"{name}: {remark}" for remark in remarks]
    return notices


def _with_defaults(
    document: Document, spec: Spec, space: Space, corpus: Corpus, limits: Mapping[str, int]
) -> Space:
    """Those that follow from the data and the models."""
    defaults = {"max_length": _settled_max_length(document, spec, space, limits)}
    if space.candidates("sources") == [None]:
        defaults["sources"] = Choice([list(corpus.sizes("train"))])
    if "learning_rate" not in spec.params:
        (usual,) = space.candidates("learning_rate")
        rates = {shape.learning_rate if shape else usual for shape in map(Shape.named, limits)}
        if len(rates) > 1:
            problem = (
                f"is missing, and the models' defaults differ. Write {{choice: {sorted(rates)}}}, or a range."
            )
            raise document.error(("params", "learning_rate"), problem)
        defaults["learning_rate"] = Choice(list(rates))
    return replace(space, dimensions={**space.dimensions, **defaults})


def _settled_search(document: Document, search: SearchSpec, space: Space, metrics: list[str]) -> SearchSpec:
    search = search.model_copy(update={"objective": search.objective or metrics[:1]})
    for metric in search.objective:
        if metric not in metrics:
            hint = suggest(metric, metrics)
            raise document.error(("search", "objective"), f"is {metric}, which is not a metric. {hint}")
        if search.objective.count(metric) > 1:
            raise document.error(("search", "objective"), f"has {metric} twice. Remove one.")
    several = len(search.objective) > 1
    if several and search.pruner not in (None, "none"):
        problem = f"is {search.pruner}, but several objectives cannot be pruned. Remove it, or keep one."
        raise document.error(("search", "pruner"), problem)
    unpruned = several or search.sampler == "grid" or "sources" in space.searched
    pruner = search.pruner or ("none" if unpruned else "asha")
    return search.model_copy(update={"pruner": pruner})


def _settled_trials(document: Document, search: SearchSpec, space: Space) -> tuple[int, list[str]]:
    notices = []
    if search.sampler == "grid":
        size = _grid_size(document, space)
        trials = min(search.trials or size, size)
        if search.trials not in (None, size):
            notices.append(f"The grid has {size:,} points, of which {trials:,} are run.")
    else:
        trials = search.trials or (DEFAULT_TRIALS if space.searched else 1)
        if trials > 1 and not space.searched:
            notices.append(f"Nothing is searched, so all {trials:,} trials have the same settings.")
    if trials < len(space.blocks):
        problem = f"is {trials}, but each of the {len(space.blocks)} methods needs one. Raise it."
        raise document.error(("search", "trials"), problem)
    return trials, notices


def _grid_size(document: Document, space: Space) -> int:
    for name in space.searched:
        if space.dimensions[name].values is None:
            problem = "is a continuous range, which a grid cannot list. Use `choice`, or another sampler."
            raise document.error(("params", *name.split(".", 1)), problem)
    if (size := space.grid_size()) > MOST_GRID_POINTS:
        problem = f"is a grid of {size:,} points, over the limit of {MOST_GRID_POINTS:,}. Use tpe or random."
        raise document.error(("search", "sampler"), problem)
    return size


def _head_classes(space: Space, models: Mapping[str, ModelFiles]) -> list[str] | None:
    own = head.own_classes(next(iter(models.values())).folder) if models else None
    if own is None or min(space.candidates("epochs")) > 0:
        return None
    return [str(index) for index in range(len(own))] if head.is_unnamed(own) else own


def _settled_max_length(document: Document, spec: Spec, space: Space, limits: Mapping[str, int]) -> Any:
    longest = max(space.candidates("max_length"))
    name = min(limits, key=limits.__getitem__)
    if "max_length" not in spec.params:
        return Choice([min(longest, limits[name])])
    if longest > limits[name]:
        problem = f"is {longest}, but {name} takes at most {limits[name]} tokens. Lower it."
        raise document.error(("params", "max_length"), problem)
    return space.dimensions["max_length"]
