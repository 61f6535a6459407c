"""Checking the hyperparameters that refer to the sweep's classes, validation splits and models."""

from collections.abc import Iterator
from itertools import chain

import torch
from transformers import PreTrainedModel

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.sweeps.config.document import Document
from shiftsweep.sweeps.config.space import Space
from shiftsweep.sweeps.planning.models import stage_models
from shiftsweep.sweeps.planning.plan import Plan
from shiftsweep.trainables.class_shares import require_classes
from shiftsweep.trainables.config import Fit
from shiftsweep.trainables.parameters import lora_options
from shiftsweep.trainables.settings import EARLY_STOPPING, LORA, LoraSettings


def check_settings(document: Document, plan: Plan, space: Space) -> None:
    """Raise an `InputError` for a value of a space without groups that no trial could use."""
    for name, default in plan.task.fixed_settings.items():
        if name in space.dimensions and space.candidates(name) != [default]:
            problem = f"means nothing for the task {plan.spec.task}. Remove it."
            raise document.error(("params", *name.split(".")), problem)
    with document.blaming("params", "class_weights"):
        _check_class_weights(plan, space)
    if max(space.candidates("early_stopping.every")) and max(space.candidates("epochs")):
        with document.blaming("params", EARLY_STOPPING):
            for sources in space.candidates("sources"):
                for fit in plan.fits({"sources": sources}):
                    require_validation(fit)
    if True in space.candidates("gradient_checkpointing"):
        with document.blaming("params", "gradient_checkpointing"):
            _check_recomputation(plan, space)
    if space.is_used("lora.target_modules") and space.candidates("lora.target_modules") != [None]:
        with document.blaming("params", LORA, "target_modules"):
            _check_target_modules(plan, space)


def require_validation(fit: Fit) -> None:
    if not fit.stopped_on:
        raise InputError(
            f"a model that is trained on {listed(fit.sources)} has no validation rows to stop by. "
            "Give one of those domains a `validation` split."
        )


def _check_class_weights(plan: Plan, space: Space) -> None:
    if "class_weights" in space.dimensions:
        values = space.candidates("class_weights")
    else:
        values = [[name.partition(".")[2] for name in space.dimensions if name.startswith("class_weights.")]]
    classes = plan.corpus.classes.with_merged_names() if plan.task.class_names("") else []
    if values != ["none"] and not classes:
        raise InputError(f"the task {plan.spec.task} has no classes. Remove it.")
    for names in values:
        if not isinstance(names, str):
            require_classes(names, classes)


def _check_recomputation(plan: Plan, space: Space) -> None:
    for name, model in _models(plan, space):
        if not model.supports_gradient_checkpointing:
            raise InputError(f"Transformers does not offer it for {name}. Remove it, or lower `batch_size`.")


def _check_target_modules(plan: Plan, space: Space) -> None:
    for _, model in _models(plan, space):
        for endings in space.candidates("lora.target_modules"):
            lora_options(model, LoraSettings(target_modules=endings))


def _models(plan: Plan, space: Space) -> Iterator[tuple[str, PreTrainedModel]]:
    for name in chain(space.candidates("model"), *stage_models(space).values()):
        with torch.random.fork_rng(devices=[]):
            model = plan.task.load_model(plan.models[name].folder)
        yield name, model
