"""What a process reuses between trials: the model on its device, parity checks and CUDA graphs."""

import gc
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from transformers import PreTrainedModel

from shiftsweep.infra.errors import first_line
from shiftsweep.infra.models import set_trust
from shiftsweep.trainables.config import TrialConfig
from shiftsweep.trainables.parameters import (
    add_adapters,
    can_draw_again,
    draw_again,
    frozen_names,
    load_trainable_state,
    trainable_state,
)
from shiftsweep.trainables.parity import ParityChecks
from shiftsweep.trainables.running import graphs
from shiftsweep.trainables.running.bucketed import BucketedRunner
from shiftsweep.trainables.running.dropout import quicken_dropout
from shiftsweep.trainables.running.embedding_gradient import buffer_embeddings
from shiftsweep.trainables.running.packed import PackedRunner, architecture_of
from shiftsweep.trainables.running.padded import PaddedRunner
from shiftsweep.trainables.running.precision import FP32, halve_frozen_layers, precision_on
from shiftsweep.trainables.running.runner import Arrays, Runner
from shiftsweep.trainables.update import Update

_SHORT_OF_MEMORY = ("cuda",)
_NO_GRAPHS = "Training ran without CUDA graphs: {}"
_TOO_MANY_SIZES = "Batches came in more sizes than there is room for CUDA graphs, so some ran without one."


@dataclass
class _CachedModel:
    key: object
    model: PreTrainedModel
    folder: Path
    files: ExitStack  # Closing it deletes a folder that was fetched from remote storage.
    seed: int
    initial_state: dict[str, torch.Tensor]  # These are the weights that `seed` starts from, on the host.


class Worker:
    """Keeps one model at a time. A trial's results do not depend on what ran before it."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._cached: _CachedModel | None = None
        self._graphed: tuple[Update, graphs.Graphs[None]] | None = None
        # Failed checks are not remembered, because one trial's settings may be at fault.
        self._passed_checks: set[object] = set()
        if device.type == "cuda":  # The attention of cuDNN makes a new plan for each length.
            torch.backends.cuda.enable_cudnn_sdp(False)

    def model(self, config: TrialConfig) -> tuple[PreTrainedModel, Path]:
        """Return the model, with the weights that the trial starts from, and its folder."""
        fast, seed = config.settings.fast, config.settings.seed
        frozen_precision = self._frozen_precision(config)
        recomputes = config.settings.gradient_checkpointing
        key = (config.model, config.task.model_key(), config.lora, fast, frozen_precision, recomputes)
        if self._cached and (self._cached.key != key or not fast):
            self._cached.files.close()
            self._cached = self._graphed = None
            gc.collect()  # Two models need not fit in memory at once.
        if self._cached is None:
            files = ExitStack()
            folder = files.enter_context(config.model.fetch())
            model = _load_model(config, folder)
            initial_state = _copy_state(model) if fast else {}
            if frozen_precision != FP32:
                halve_frozen_layers(model, frozen_precision)
            if fast and self.device.type == "cpu":
                quicken_dropout(model)
                buffer_embeddings(model)
            self._cached = _CachedModel(key, model.to(self.device), folder, files, seed, initial_state)
        else:
            if self._cached.seed != seed:
                if config.lora.rank and can_draw_again(self._cached.model):
                    draw_again(self._cached.initial_state, self._cached.model, seed)
                else:
                    self._cached.initial_state = _copy_state(_load_model(config, self._cached.folder))
                self._cached.seed = seed
            load_trainable_state(self._cached.model, self._cached.initial_state)
            self._cached.model.zero_grad()
        return self._cached.model, self._cached.folder

    def _frozen_precision(self, config: TrialConfig) -> str:
        """Return the precision in which the layers under LoRA's adapters are kept."""
        if not (config.lora.rank and self.device.type in _SHORT_OF_MEMORY):
            return FP32
        return precision_on(self.device, config.settings.precision)

    @property
    def has_graphs(self) -> bool:
        return self._graphed is not None

    def runner(self, config: TrialConfig, checks: ParityChecks, notices: list[str]) -> Runner:
        """Return a fast runner for the model if it passes its parity check, or else a padded one."""
        assert self._cached
        model, output_kind, settings = self._cached.model, config.task.output_kind, config.settings
        precision = precision_on(self.device, settings.precision)
        plain = PaddedRunner(model, precision, output_kind)
        # Gradient checkpointing runs the layers again in the backward pass, and saves random states to do so.
        if not settings.fast or settings.gradient_checkpointing:
            return plain
        make_fast: Callable[[str], Runner]
        if architecture := architecture_of(model):
            path = "packing"
            make_fast = partial(PackedRunner, model, output_kind=output_kind, architecture=architecture)
        elif graphs.recorder_for(self.device):
            path = "padding to length buckets"
            make_fast = partial(
                BucketedRunner, model, output_kind=output_kind, max_length=settings.max_length
            )
        else:
            return plain
        if fault := self._check_once(path, checks, lambda: checks.check_layout(make_fast, precision)):
            notices.append(f"Batches were padded, as {path} failed its check: {fault}")
            return plain
        return make_fast(precision)

    def step_function(
        self, config: TrialConfig, update: Update, checks: ParityChecks, notices: list[str]
    ) -> tuple[Update, Callable[[Arrays], None]]:
        """Return the update to use, which may be an earlier trial's, and a function that steps with it."""
        if self._graphed and self._graphed[0].can_stand_in_for(update) and not self._graphed[1].is_full:
            self._graphed[0].reset_to(update)
            update = self._graphed[0]
        else:
            self._graphed = None
            if config.settings.fast:
                self._set_up_graphs(update, checks, notices)

        def step(arrays: Arrays) -> None:
            if self._graphed is None:
                update(update.runner.tensors(arrays))
                return
            _, replay = self._graphed
            try:
                replay(arrays)
                if replay.is_full and _TOO_MANY_SIZES not in notices:
                    notices.append(_TOO_MANY_SIZES)
            except graphs.CaptureFailed as error:
                self._graphed = None
                notices.append(_NO_GRAPHS.format(first_line(error)))

        return update, step

    def drop_graphs(self) -> None:
        self._graphed = None

    def _set_up_graphs(self, update: Update, checks: ParityChecks, notices: list[str]) -> None:
        recorder = graphs.recorder_for(self.device)
        if recorder is None:
            return
        if not update.runner.needs_few_shapes:
            fault: str | None = "its batches come in too many shapes"
        elif not update.method.is_capturable or update.method.context.unlabelled:
            fault = f"{update.method.name} cannot be captured with these settings"
        else:
            fault = self._check_once("graphs", checks, lambda: checks.check_graphs(update.runner, recorder))
        if fault:
            notices.append(_NO_GRAPHS.format(fault))
        else:  # It needs a new recorder, because the check's memory pool has ended with its graph.
            new_recorder = graphs.recorder_for(self.device) or recorder
            self._graphed = update, graphs.Graphs(update, self.device, new_recorder)

    def _check_once(self, path: str, checks: ParityChecks, check: Callable[[], str | None]) -> str | None:
        assert self._cached
        config, context = checks.config, checks.method.context
        model = (config.model, type(config.task), config.lora.rank > 0, frozen_names(self._cached.model))
        key = (path, model, config.method.name, context.stage, context.steps > 0, config.settings.precision)
        fault = None if key in self._passed_checks else check()
        if not fault:
            self._passed_checks.add(key)
        return fault


def _load_model(config: TrialConfig, folder: Path) -> PreTrainedModel:
    torch.manual_seed(config.settings.seed)
    set_trust(folder, config.trusts_code)
    model = config.task.load_model(folder)
    if config.settings.gradient_checkpointing:
        model.gradient_checkpointing_enable({"use_reentrant": False})
    if config.lora.rank:
        add_adapters(model, config.lora)
        if can_draw_again(model):  # A worker that has kept the model gives this seed the same weights.
            draw_again(trainable_state(model), model, config.settings.seed)
    return model


def _copy_state(model: PreTrainedModel) -> dict[str, torch.Tensor]:
    return {name: tensor.detach().clone() for name, tensor in trainable_state(model).items()}
