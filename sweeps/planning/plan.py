"""The plan: a sweep file that has been checked against its data and models, with every default set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from shiftsweep.analysis.metrics.base import Metric
from shiftsweep.analysis.metrics.classes import is_per_class
from shiftsweep.infra.errors import InputError
from shiftsweep.infra.models import ModelFiles
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.config.arms import PLAIN_SETTINGS
from shiftsweep.sweeps.config.document import Document
from shiftsweep.sweeps.config.enqueued import read_first
from shiftsweep.sweeps.config.param_groups import expand_groups
from shiftsweep.sweeps.config.params import adapter, read_space
from shiftsweep.sweeps.config.resolved import ResolvedConfig
from shiftsweep.sweeps.config.space import CHOICE, Params, Space, nest
from shiftsweep.sweeps.config.spec import Spec
from shiftsweep.sweeps.data.adaptation import without_test_texts
from shiftsweep.sweeps.data.corpus import Corpus, Part
from shiftsweep.sweeps.data.preparing import prepare_corpus
from shiftsweep.sweeps.data.tokenising import Encoder
from shiftsweep.sweeps.planning.defaults import (
    rate_notices,
    resolve_defaults,
    resolve_search,
    resolve_trials,
    with_comparable_objective,
)
from shiftsweep.sweeps.planning.fits import (
    check_fits,
    common_validation,
    fits_for,
    possible_sources,
    selection_notices,
    sources_of,
    unlabelled_targets,
    with_seeds,
    without_lone_mixtures,
)
from shiftsweep.sweeps.planning.models import (
    layer_parameters,
    longest_inputs,
    pretrained_models,
    stage_models,
    untrained_models,
)
from shiftsweep.sweeps.planning.objectives import check_objectives, with_class_metrics
from shiftsweep.sweeps.search.prior import Prior
from shiftsweep.sweeps.tasks.base import TaskSpec
from shiftsweep.sweeps.tasks.registry import check_metrics, find_metrics, find_task
from shiftsweep.sweeps.tasks.suiting import suggesting_a_task
from shiftsweep.trainables.config import ADAPTATION, HELD_OUT, Fit, TrialConfig
from shiftsweep.trainables.examples import Examples, Splits
from shiftsweep.trainables.methods import find_method
from shiftsweep.trainables.settings import (
    AUGMENT,
    EARLY_STOPPING,
    LORA,
    PRETRAIN,
    AugmentSettings,
    EarlyStoppingSettings,
    LoraSettings,
    PretrainSettings,
    TrainingSettings,
)
from shiftsweep.trainables.tasks.base import Task


@dataclass(frozen=True)
class Plan:
    spec: Spec
    space: Space
    corpus: Corpus
    task_spec: TaskSpec
    task: Task
    models: Mapping[str, ModelFiles]
    notices: Sequence[str]
    warm_points: Sequence[Params] = ()
    held_out: Sequence[Part] = ()  # Without a test split, `confirm` tests on these rows of the sources.

    @property
    def trials(self) -> int:
        return self.config.search.trials

    @property
    def plugins(self) -> list[type]:
        """The user's own task, methods and metrics."""
        methods = [find_method(name) for name in self.space.blocks]
        used = [type(self.task_spec), type(self.task), *methods, *map(type, self.task.metrics)]
        return [definition for definition in used if not definition.__module__.startswith("shiftsweep.")]

    @property
    def directions(self) -> list[str]:
        return [self.task.metric(metric).direction for metric in self.spec.search.objective]

    @cached_property
    def prior(self) -> Prior:
        return Prior({name: layer_parameters(model.folder) for name, model in self.models.items()})

    @cached_property
    def config(self) -> ResolvedConfig:
        """The sweep file with every default filled in, so that later defaults cannot change its meaning."""
        params = self.space.written()
        # A split inherits the keys that it does not set, so those must stay unset.
        domains = {name: domain.model_dump(exclude_unset=True) for name, domain in self.spec.domains.items()}
        resolved = {"model": params.pop("model", None), "domains": domains, "params": params}
        return ResolvedConfig.model_validate(self.spec.model_dump() | resolved)

    def splits(self, params: Mapping[str, Any]) -> Splits:
        """Return the tokenised splits for a trial's model and `max_length`, without augmentation."""
        encoder = self._encoder(params)
        splits = dict(encoder.splits(self.corpus))
        if self.held_out:
            splits[HELD_OUT] = encoder.splits(replace(self.corpus, parts=self.held_out))["test"]
        if reduced := [part for part in self.without_test_texts if len(part.rows)]:
            splits[ADAPTATION] = encoder.splits(replace(self.corpus, parts=reduced))["unlabelled"]
        return splits

    @cached_property
    def without_test_texts(self) -> list[Part]:
        """The rows that training may read, of each unlabelled split that shares texts with a test split."""
        is_all_plain = all(self.space.candidates(name) == [off] for name, off in PLAIN_SETTINGS.items())
        if is_all_plain and self.spec.search.select_on != "unlabelled":
            return []  # Nothing reads unlabelled text, so a large corpus is spared the comparison.
        return without_test_texts(self.corpus, self.task_spec.row_class)

    @cached_property
    def selection_text(self) -> list[Part]:
        """The rows of the targets on which `select_on: unlabelled` compares the trials."""
        sources = [part.domain for part in possible_sources(self.space, self.corpus)]
        reduced = {part.domain: part for part in self.without_test_texts}
        parts = self.corpus.parts_of("unlabelled", unlabelled_targets(sources, self.corpus))
        return [reduced.get(part.domain, part) for part in parts]

    def augmented(self, params: Mapping[str, Any]) -> dict[str, Examples]:
        """Return the augmented training examples of a trial's sources, or nothing without augmentation."""
        settings = AugmentSettings(**nest(params)[AUGMENT])
        if not (settings.ratio and params["epochs"]):
            return {}
        encoder, sources = self._encoder(params), sources_of(params["sources"], self.corpus)
        parts = self.corpus.parts_of("train", sources)
        return {part.domain: encoder.augmented(part, settings, params["seed"]) for part in parts}

    def _encoder(self, params: Mapping[str, Any]) -> Encoder:
        return Encoder(self.task, self.models[params["model"]], params["max_length"])

    @cached_property
    def common_validation(self) -> list[str]:
        return common_validation(self.space, self.spec.search.select_on, self.corpus)

    def fits(self, params: Mapping[str, Any], unlabelled: Sequence[str] = ()) -> list[Fit]:
        select_on, testable = self.spec.search.select_on, [part.domain for part in self.held_out]
        return fits_for(params, select_on, self.corpus, unlabelled, self.common_validation, testable)

    def trial_config(self, number: int, params: Mapping[str, Any], storage: Storage) -> TrialConfig:
        blocks = nest(params)
        model = self.models[blocks.pop("model")]
        lora = LoraSettings(**blocks.pop(LORA))
        early_stopping = EarlyStoppingSettings(**blocks.pop(EARLY_STOPPING))
        pretrain = PretrainSettings(**blocks.pop(PRETRAIN))
        blocks = {key: value for key, value in blocks.items() if key not in (AUGMENT, CHOICE)}
        method = find_method(params["method"])
        method_settings = adapter(method.settings_class).validate_python(blocks.pop(method.name, {}))
        search, unlabelled = self.spec.search, method.unlabelled_domains(method_settings)
        others = [getattr(method_settings, key) for key in method_settings.model_keys]
        return TrialConfig(
            number=number,
            task=self.task,
            model=Storage(str(model.folder)),
            settings=adapter(TrainingSettings).validate_python(blocks),
            method=method,
            method_settings=method_settings,
            fits=with_seeds(self.fits(params, unlabelled), search.seeds),
            domains=self.corpus.domains,
            objectives=search.objective,
            worst_domain=search.select_on == "worst_source",
            storage=storage,
            may_be_pruned=search.pruner != "none",
            checkpoint_seconds=self.spec.resources.checkpoint_seconds,
            lora=lora,
            early_stopping=early_stopping,
            pretrain=pretrain,
            shares_pretraining=self._repeats_pretraining,
            other_models={name: Storage(str(self.models[name].folder)) for name in others if name},
            trusts_code=self.spec.trust_remote_code,
        )

    @cached_property
    def _repeats_pretraining(self) -> bool:
        """Whether two trials can have the same pretraining, which a continuous range rules out."""
        names = [name for name in self.space.searched if name.partition(".")[0] in (PRETRAIN, LORA)]
        return all(self.space.dimensions[name].values for name in names)


def make_plan(
    document: Document,
    spec: Spec,
    base: Path,
    revisions: Mapping[str, str | None],
    corpus: Corpus | None,
    model_copies: Mapping[str, Path],
    added_tests: Corpus | None = None,
) -> Plan:
    """Return the plan. `revisions` pins hub models. `corpus` and `model_copies` replace missing files."""
    space = read_space(document, spec, base)
    with document.blaming("task"):
        task_spec = find_task(spec.task, base)
        task_class, names = task_spec.checked_task_class(), space.candidates("model")
    spec, plugin_metrics = _with_plugin_metrics(document, spec, task_class, base)
    metric_names = [metric.name for metric in (*task_class.metrics, *plugin_metrics)]
    search = resolve_search(document, spec.search, space, metric_names)
    if "ece" not in metric_names and max(space.candidates("ece_penalty")):
        raise document.error(("params", "ece_penalty"), f"means nothing for the task {spec.task}. Remove it.")
    with document.blaming("model"):
        models = pretrained_models(names, task_class, base, revisions, model_copies, spec.trust_remote_code)
        limits = longest_inputs(models, task_class)
    for key, others in stage_models(space).items():
        with document.blaming("params", *key.split(".")):
            found = pretrained_models(
                others, task_class, base, revisions, model_copies, spec.trust_remote_code
            )
            models, limits = models | found, limits | longest_inputs(found, task_class)
    if not corpus:
        head_classes = _head_classes(task_class, space, models)
        with suggesting_a_task(spec, base):
            corpus = prepare_corpus(
                document, spec, base, task_spec, head_classes, space.candidates("sources")
            )
    if added_tests:
        corpus = corpus.with_added(added_tests)
    with document.blaming("params", "sources"):
        training = possible_sources(space, corpus)
    with document.blaming("model"):
        untrained = untrained_models(names, training)
        models, limits = models | untrained, limits | longest_inputs(untrained, task_class)
    spec, class_metrics = with_class_metrics(
        document, spec.model_copy(update={"search": search}), corpus.classes
    )
    search, task = spec.search, task_spec.create_task(corpus).with_metrics([*plugin_metrics, *class_metrics])
    notices = [*corpus.notices, *_checked_heads(document, space, task, models)]
    if task.predicts_tokens:
        asked_for, search = search.objective, with_comparable_objective(search, models)
        if search.objective != asked_for:
            notices.append("The models' tokenisers differ, so trials are ranked by bits_per_byte.")
    groups: list[Space] = []
    for (group_document, group_spec), group in zip(expand_groups(document, spec), space.plain, strict=True):
        groups.append(
            without_lone_mixtures(resolve_defaults(group_document, group_spec, group, corpus, limits), corpus)
        )
        notices += rate_notices(groups[-1])
        if groups[-1] in groups[:-1]:
            raise document.error(("params", CHOICE, len(groups) - 1), "has this group twice. Remove one.")
        check_fits(group_document, groups[-1], search.select_on, corpus)
    space = Space.of(groups)
    search = search.model_copy(update={"first": read_first(document, search.first, space)})
    trials, remarks = resolve_trials(document, search, space)
    notices += [*remarks, *selection_notices(space, search.select_on, corpus)]
    notices += check_objectives(document, search, space, corpus, task)
    search = search.model_copy(update={"trials": trials})
    spec = spec.model_copy(update={"search": search, "labels": list(corpus.classes.names) or None})
    return Plan(spec, space, corpus, task_spec, task, models, notices)


def _checked_heads(
    document: Document, space: Space, task: Task, models: Mapping[str, ModelFiles]
) -> list[str]:
    notices = []
    for name, model in models.items():
        try:
            remarks = task.check_head(model.folder, untrained=_may_stay_untrained(space, name))
        except InputError as error:
            raise document.error(("model",), f"is {name}, but {error}") from None
        notices += [f"{name}: {remark}" for remark in remarks]
    return notices


def _with_plugin_metrics(
    document: Document, spec: Spec, task: type[Task], base: Path
) -> tuple[Spec, list[Metric]]:
    """Load the user's metrics. An objective that names a class joins `metrics`, and gets the class's name."""
    in_objective = [name for name in spec.search.objective if ":" in name and not is_per_class(name)]
    plugins = [name for name in spec.metrics if not is_per_class(name)]
    with document.blaming("metrics"):
        metrics = dict(zip(plugins, find_metrics(plugins, base), strict=True))
    with document.blaming("search", "objective"):
        metrics |= zip(in_objective, find_metrics(in_objective, base), strict=True)
    check_metrics([*task.metrics, *metrics.values()])
    objective = [metrics[name].name if name in metrics else name for name in spec.search.objective]
    search = spec.search.model_copy(update={"objective": objective})
    names = [*metrics, *filter(is_per_class, spec.metrics)]
    return spec.model_copy(update={"metrics": names, "search": search}), list(metrics.values())


def _head_classes(task: type[Task], space: Space, models: Mapping[str, ModelFiles]) -> list[str] | None:
    for name, model in models.items():
        if _may_stay_untrained(space, name):
            return task.head_classes(model.folder)
    return None


def _may_stay_untrained(space: Space, model: str) -> bool:
    return any(
        model in group.candidates("model") and 0 in group.candidates("epochs") for group in space.plain
    )
