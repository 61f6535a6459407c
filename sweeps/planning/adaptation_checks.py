"""Checking the settings of adaptation: `pretrain`, `class_shares`, teachers and selection."""

from collections.abc import Collection

import pyarrow as pa
import torch

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.sweeps.config.document import Document
from shiftsweep.sweeps.config.space import Space
from shiftsweep.sweeps.planning.fits import require_targets
from shiftsweep.sweeps.planning.models import stage_models
from shiftsweep.sweeps.planning.plan import Plan
from shiftsweep.trainables.class_shares import known_shares
from shiftsweep.trainables.config import Fit
from shiftsweep.trainables.settings import PRETRAIN
from shiftsweep.trainables.tasks.masked_lm import MaskedLm
from shiftsweep.trainables.tasks.pretrained import output_layer
from shiftsweep.trainables.tokenizers import load_tokenizer


def check_adaptation(document: Document, plan: Plan, space: Space) -> None:
    """Raise an `InputError` for a value of a space without groups that no trial could use."""
    fits = [fit for sources in space.candidates("sources") for fit in plan.fits({"sources": sources})]
    if max(space.candidates("pretrain.epochs")):
        with document.blaming("params", PRETRAIN):
            _check_pretraining(plan, space, fits)
    if space.candidates("class_shares") != ["none"]:
        with document.blaming("params", "class_shares"):
            _check_class_shares(plan, space, fits)
    for key, names in stage_models(space).items():
        with document.blaming("params", *key.split(".")):
            for name in names:
                _check_stage_model(plan, space, name)


def check_selection(plan: Plan) -> None:
    """Raise an `InputError` if `select_on: unlabelled` could not rank this sweep's trials."""
    require_targets([part.domain for part in plan.selection_text], plan.corpus)
    if not plan.task.has_pseudo_labels or pa.types.is_floating(plan.task_spec.prediction_column[1]):
        raise InputError(f"the answers of the task {plan.spec.task} cannot be compared. Use `sources`.")
    if len(plan.spec.search.objective) > 1:
        raise InputError("unlabelled is guarded by one objective. Keep one, or use `sources`.")
    if plan.directions != ["maximize"]:
        raise InputError(
            f"unlabelled is guarded by the objective, but {plan.spec.search.objective[0]} also punishes the "
            f"soft predictions of a student. Use `objective: {plan.task.metrics[0].name}`."
        )
    if not plan.corpus.sizes("validation"):
        raise InputError("unlabelled is guarded by the sources' validation splits. Give a source one.")


def left_out_notices(document: Document, plan: Plan, adapted: Collection[str]) -> list[str]:
    """Count the test texts that are kept out of these domains' unlabelled text, and refuse if that is all."""
    notices = []
    for part in plan.without_test_texts:
        if part.domain in adapted:
            if not len(part.rows):
                raise document.error(
                    ("domains", part.domain, "unlabelled"),
                    "has only texts that are also in a test split, and no model is adapted on those. "
                    "Give other texts of this domain.",
                )
            total = plan.corpus.sizes("unlabelled")[part.domain]
            notices.append(
                f"{part.name}: {total - len(part.rows):,} of its {total:,} texts are also in a test split. "
                "They get predictions, but are left out of adaptation."
            )
    return notices


def _check_pretraining(plan: Plan, space: Space, fits: list[Fit]) -> None:
    if plan.task.predicts_tokens:
        raise InputError(f"masked language modelling does not suit the task {plan.spec.task}. Remove it.")
    if space.candidates("pretrain.text") != ["sources"]:
        for fit in fits:
            require_targets(fit.targets, plan.corpus, ", or set `text: sources`")
    for name in space.candidates("model"):
        if not MaskedLm().has_trained_head(plan.models[name].folder):
            raise InputError(
                f"{name} has no trained masked-LM head. Name a model that has one, such as "
                "distilbert/distilbert-base-uncased, or remove `pretrain`."
            )


def _check_class_shares(plan: Plan, space: Space, fits: list[Fit]) -> None:
    classes = plan.task.class_names("")
    if not classes:
        raise InputError(f"the task {plan.spec.task} has no classes. Remove it.")
    for value in space.candidates("class_shares"):
        if not isinstance(value, str):
            known_shares(value, classes)
    for fit in fits:
        if "estimate" in space.candidates("class_shares"):
            require_targets(fit.targets, plan.corpus, ", or give the shares")
        if merging := [source for source in fit.sources if source in plan.corpus.classes.merges]:
            raise InputError(f"{listed(merging)} merges classes, so their shares in training are unknown.")
        if not plan.corpus.parts_of("validation", fit.sources):
            raise InputError(
                f"a model that is trained on {listed(fit.sources) or 'nothing'} has no validation rows to be "
                "calibrated on. Give a source a `validation` split."
            )
    for name in space.candidates("model"):
        with torch.random.fork_rng(devices=[]):
            model = plan.task.load_model(plan.models[name].folder)
        if output_layer(model)[1].bias is None:
            raise InputError(
                f"the head of {name} has no bias to hold the correction. Name an encoder, such as "
                "distilbert/distilbert-base-uncased."
            )


def _check_stage_model(plan: Plan, space: Space, name: str) -> None:
    vocabulary = load_tokenizer(plan.models[name].folder).get_vocab()
    for own in space.candidates("model"):
        if load_tokenizer(plan.models[own].folder).get_vocab() != vocabulary:
            raise InputError(
                f"{name} has another vocabulary than {own}, and both must read the same tokens. "
                "Name a model of the same family."
            )
