"""A dry run of the trials' set-up, which finds what a method or task refuses before any trial starts."""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice, product
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch

from shiftsweep.analysis.metrics.base import Predictions
from shiftsweep.analysis.metrics.rows import WeightedRows
from shiftsweep.infra.errors import InputError, first_line, listed
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.config.distributions import Range
from shiftsweep.sweeps.config.document import Document
from shiftsweep.sweeps.config.space import Params, Space
from shiftsweep.sweeps.config.spec import Spec
from shiftsweep.sweeps.data.tokenising import Encoder
from shiftsweep.sweeps.planning.adaptation_checks import check_adaptation, check_selection, left_out_notices
from shiftsweep.sweeps.planning.plan import Plan
from shiftsweep.sweeps.planning.setting_checks import check_settings
from shiftsweep.sweeps.tasks.registry import TASKS
from shiftsweep.trainables.config import Fit, TrialConfig
from shiftsweep.trainables.methods.base import Context
from shiftsweep.trainables.running.padded import PaddedRunner
from shiftsweep.trainables.settings import PRETRAIN
from shiftsweep.trainables.stages import stages_of

_MOST_COMBINATIONS = 500
_SOME_WIDTH, _SOME_STEPS = 8, 100


@contextmanager
def locating_plugin_errors(spec: Spec) -> Iterator[None]:
    """Turn an error that a plug-in has caused into an `InputError` that names the plug-in's file."""
    written = spec.model_dump_json(include={"task", "metrics", "params", "search"})
    modules = sorted(set(re.findall(r'"([\w.]+):[A-Za-z_]\w*"', written)))
    packages = {name.partition(".")[0] for name in modules}
    try:
        yield
    except Exception as error:
        for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
            if frame.f_globals.get("__name__", "").partition(".")[0] in packages:
                reason = str(error) if isinstance(error, InputError) else first_line(error)
                raise InputError(f"{reason} ({Path(frame.f_code.co_filename).name}, line {line})") from error
        if modules and isinstance(error, TypeError | AttributeError | ValueError | LookupError):
            raise InputError(
                f"{first_line(error)}. The likely cause is a value that a plug-in has set or returned, so "
                f"compare the module {listed(modules)} with the example in the manual."
            ) from error
        raise


def dry_run(document: Document, plan: Plan) -> list[str]:
    """Raise what a method or plug-in refuses. Return notices of the texts left out of adaptation."""
    fits: set[Fit] = set()
    adapted: set[str] = set()
    methods = [(group, method) for group in plan.space.plain for method in group.blocks]
    for group, method in methods:
        block = group.blocks[method]
        for params in islice(_extreme_params(group, method, block), _MOST_COMBINATIONS):
            with document.blaming("params", block if block in plan.spec.params else "method"):
                config = plan.trial_config(0, params, Storage(""))
                set_up_method(config, plan.corpus.sizes("train"))
            fits.update(config.fits)
            adapted.update(config.adapted_to(config.fits[-1]))
    for group in plan.space.plain:
        check_settings(document, plan, group)
        check_adaptation(document, plan, group)
    if plan.spec.search.select_on == "unlabelled":
        with document.blaming("search", "select_on"):
            check_selection(plan)
        adapted.update(part.domain for part in plan.selection_text)
    with document.blaming("domains"):
        for sources in {fit.sources for fit in fits if fit.sources}:
            plan.task.check_domains(sources, plan.corpus.domains)
    if plan.spec.task not in TASKS or plan.spec.metrics:
        _score_a_few_rows(plan)
    return left_out_notices(document, plan, adapted)


def _score_a_few_rows(plan: Plan) -> None:
    """Run the plug-in task and metrics on a few rows, so that a mistake costs no trial."""
    part = next((part for part in plan.corpus.parts if part.split != "unlabelled"), plan.corpus.parts[0])
    group = plan.space.plain[0]
    model = plan.models[group.candidates("model")[0]]
    few = replace(part, split="unlabelled" if part.split == "unlabelled" else "test", rows=part.rows[:32])
    examples = Encoder(plan.task, model, group.candidates("max_length")[0]).uncached(few)
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        runner = PaddedRunner(plan.task.load_model(model.folder).eval(), "fp32", plan.task.output_kind)
        evaluation = plan.task.evaluate(runner, examples, part.domain, [part.domain], batch_size=8)
    if "row_id" not in evaluation.predictions.column_names:
        raise InputError(f"The predictions of the task {plan.spec.task} need the column row_id.")
    # A verdict asks for many weightings at once.
    count = len(evaluation.predictions)
    rows = WeightedRows(np.arange(count), np.ones((count + 1, count)))
    for metric in plan.task.metrics:
        if evaluation.is_labelled and metric.is_resamplable:
            metric.scores(Predictions(evaluation.predictions, lambda: evaluation.forecasts), rows)


def set_up_method(config: TrialConfig, sizes: dict[str, int]) -> None:
    for fit in config.fits:
        source_sizes = [sizes[source] for source in fit.sources]
        for stage in stages_of(config):
            if not stage.plain_loss:
                context = Context.of(
                    stage.configure(config), fit, source_sizes, _SOME_WIDTH, _SOME_STEPS, stage.name
                )
                with torch.random.fork_rng(devices=[]):
                    config.method(config.method_settings, context)


def _extreme_params(space: Space, method: str, block: str) -> Iterator[Params]:
    """Yield params with each choice or end of a range by itself, and then with their combinations."""

    def values_of(name: str) -> list[Any]:
        # A share of exactly 0 or 1 is never drawn from a range.
        is_share = name.startswith("mixture.") and isinstance(space.dimensions[name], Range)
        return [fmean(space.candidates(name))] if is_share else space.candidates(name)

    def params_with(chosen: Params) -> Params:
        return space.sample(lambda name, _values: {"method": method, **chosen}.get(name, values_of(name)[0]))

    deciding = ("sources", "mixture", "class_shares", PRETRAIN, block)
    names = [name for name in space.searched if name.partition(".")[0] in deciding]
    yield from (params_with({name: value}) for name in names for value in values_of(name))
    for values in product(*map(values_of, names)):
        yield params_with(dict(zip(names, values, strict=True)))
