"""The objectives that depend on the data's classes, which are checked before any trial."""

from collections.abc import Iterator, Sequence

from shiftsweep.analysis.metrics.base import Metric
from shiftsweep.analysis.metrics.classes import ClassMetric, PerClass, is_per_class
from shiftsweep.infra.errors import InputError
from shiftsweep.sweeps.config.document import Document
from shiftsweep.sweeps.config.space import Space
from shiftsweep.sweeps.config.spec import SearchSpec, Spec
from shiftsweep.sweeps.data.corpus import Corpus, Part
from shiftsweep.sweeps.planning.fits import common_validation, fits_for
from shiftsweep.trainables.tasks.base import Task
from shiftsweep.trainables.tasks.classes import Classes


def with_class_metrics(document: Document, spec: Spec, classes: Classes) -> tuple[Spec, list[Metric]]:
    """Spell each metric of one class as the results do. One that is an objective joins `metrics`."""
    found: dict[str, Metric] = {}

    def spelt(name: str) -> str:
        if not is_per_class(name):
            return name
        if not classes.names:
            raise InputError(f"{name} is the metric of a class, but the task {spec.task} has no classes.")
        metric = PerClass.among(name, classes.with_merged_names())
        found[metric.name] = metric
        return metric.name

    with document.blaming("metrics"):
        listed = [spelt(name) for name in spec.metrics]
    with document.blaming("search", "objective"):
        objective = [spelt(name) for name in spec.search.objective]
    if len(set(objective)) < len(objective):
        raise document.error(("search", "objective"), "has one class's metric twice. Remove one.")
    update = {
        "metrics": list(dict.fromkeys([*listed, *found])),
        "search": spec.search.model_copy(update={"objective": objective}),
    }
    return spec.model_copy(update=update), list(found.values())


def check_objectives(
    document: Document, search: SearchSpec, space: Space, corpus: Corpus, task: Task
) -> list[str]:
    """Refuse an objective that a validation split leaves undefined. Return notices of the positive class."""
    metrics = [metric for metric in map(task.metric, search.objective) if isinstance(metric, ClassMetric)]
    notices = []
    for sources, domain in _scored(search, space, corpus) if metrics and corpus.classes.names else ():
        (part,) = corpus.parts_of("validation", [domain])
        classes = list(dict.fromkeys(corpus.classes.scored_as(sources, domain)))
        for metric in metrics:
            if lack := lack_of(metric, part, corpus.classes, sources):
                raise document.error(
                    ("search", "objective"),
                    f"is {metric.name}, which is undefined on {part.name}: that has {lack}. Choose another "
                    "objective, such as balanced_accuracy, or other domains under `select_on`.",
                )
            if metric.has_positive_class and len(classes) == 2:
                notices.append(f"{metric.name} takes {classes[1]}, the second class, as the positive one.")
    return list(dict.fromkeys(notices))


def lack_of(metric: Metric, part: Part, classes: Classes, sources: Sequence[str] = ()) -> str | None:
    """Return why a split's labels leave the metric undefined, for a model with these sources."""
    if not (isinstance(metric, ClassMetric) and classes.names):
        return None
    scored_as = classes.scored_as(sources, part.domain)
    labelled = {scored_as[classes.index(label, part.domain)] for label in part.class_counts()}
    return metric.lacks(list(dict.fromkeys(scored_as)), sorted(labelled))


def _scored(search: SearchSpec, space: Space, corpus: Corpus) -> Iterator[tuple[Sequence[str], str]]:
    """Yield the sources of each possible fit, with each domain whose validation split scores it."""
    common = common_validation(space, search.select_on, corpus)
    for sources in space.candidates("sources"):
        for fit in fits_for({"sources": sources}, search.select_on, corpus, common=common):
            for domain in fit.scored_on:
                yield fit.sources, domain
