"""What a process keeps from one trial to the next: the model on its device, proofs and CUDA graphs."""

import gc
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch
from transformers import PreTrainedModel

from shiftsweep.infra.errors import first_line
from shiftsweep.infra.models import set_trust
from shiftsweep.trainables.config import TrialConfig
from shiftsweep.trainables.parameters import add_adapters, load_trainable_state, trainable_state
from shiftsweep.trainables.parity import ParityChecks
from shiftsweep.trainables.running import graphs
from shiftsweep.trainables.running.architectures import architecture_of
from shiftsweep.trainables.running.dropout import quicken_dropout
from shiftsweep.trainables.running.packed import PackedRunner
from shiftsweep.trainables.running.padded import PaddedRunner
from shiftsweep.trainables.running.runner import Arrays, Runner, uses_bf16
from shiftsweep.trainables.update import Update

_TOO_MANY_SIZES = "Batches came in more sizes than there is room for CUDA graphs, so some ran without one."


@dataclass
class _Kept:
    identity: object
    folder: Path
    model: PreTrainedModel
    seed: int
    start: dict[str, torch.Tensor]  # the weights that this seed starts from, on the host
    graphed: tuple[Update, graphs.Graphs[None]] | None = None
    files: ExitStack = field(default_factory=ExitStack)


class Worker:
    """It keeps one model at a time. A trial's results do not depend on what ran before it."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._kept: _Kept | None = None
        self._proven: set[object] = set()  # a fault may lie in one trial's settings, and is not remembered
        if device.type == "cuda":  # cuDNN's attention plans anew for each length
            torch.backends.cuda.enable_cudnn_sdp(False)

    def model(self, job: TrialConfig) -> tuple[PreTrainedModel, Path]:
        """With the weights that the job starts from, and its folder."""
        identity, seed = (job.model, job.task, job.lora, job.settings.fast), job.settings.seed
        if self._kept and (self._kept.identity != identity or not job.settings.fast):
            self._kept.files.close()
            self._kept = None
            gc.collect()  # two models need not fit in memory at once
        if not self._kept:
            self._kept = _loaded(job, identity, self.device)
        else:
            if self._kept.seed != seed:
                self._kept.seed, self._kept.start = seed, _start_of(_fresh(job, self._kept.folder))
            load_trainable_state(self._kept.model, self._kept.start)
            self._kept.model.zero_grad()
        return self._kept.model, self._kept.folder

    def runner(
        self, job: TrialConfig, model: PreTrainedModel, parity_checks: ParityChecks, notices: list[str]
    ) -> Runner:
        bf16 = uses_bf16(job.settings.precision, self.device)
        if job.settings.fast and (architecture := architecture_of(model)):
            packed = partial(PackedRunner, model, output_kind=job.task.output_kind, architecture=architecture)
            if not (fault := self._once("packing", job, lambda: parity_checks.of_packing(packed, bf16))):
                return packed(bf16)
            notices.append(f"Batches were padded, as packing failed its check: {fault}")
        return PaddedRunner(model, bf16, job.task.output_kind)

    def stepper(
        self, job: TrialConfig, fresh: Update, parity_checks: ParityChecks, notices: list[str]
    ) -> tuple[Update, Callable[[Arrays], None]]:
        """The update to use, which may be an earlier trial's, and the function that takes a step with it."""
        assert self._kept
        kept = self._kept
        if kept.graphed and kept.graphed[0].frozen == fresh.frozen and not kept.graphed[1].is_full:
            kept.graphed[0].start_again_as(fresh)
        else:
            kept.graphed = self._graphed(job, fresh, parity_checks, notices)
        update = kept.graphed[0] if kept.graphed else fresh

        def step(arrays: Arrays) -> None:
            if not kept.graphed:
                return update(update.runner.tensors(arrays))
            try:
                kept.graphed[1](arrays)
                if kept.graphed[1].is_full and _TOO_MANY_SIZES not in notices:
                    notices.append(_TOO_MANY_SIZES)
            except graphs.CaptureFailed as error:
                kept.graphed = None
                notices.append(_eager(first_line(error)))

        return update, step

    def drop_graphs(self) -> None:
        assert self._kept
        self._kept.graphed = None

    def _graphed(
        self, job: TrialConfig, update: Update, parity_checks: ParityChecks, notices: list[str]
    ) -> tuple[Update, graphs.Graphs[None]] | None:
        if not (job.settings.fast and (recorder := graphs.recorder_for(self.device))):
            return None
        if not isinstance(update.runner, PackedRunner):
            fault: str | None = "its batches are padded"
        elif not update.method.is_capturable or update.method.context.unlabelled:
            fault = f"{update.method.name} cannot be captured with these settings"
        else:
            fault = self._once("graphs", job, lambda: parity_checks.of_graphs(update.runner, recorder))
        if fault:
            notices.append(_eager(fault))
            return None
        # A recorder of its own, as the proof's pool has ended with its graph.
        return update, graphs.Graphs(update, self.device, graphs.recorder_for(self.device) or recorder)

    def _once(self, name: str, job: TrialConfig, proof: Callable[[], str | None]) -> str | None:
        path = (
            name,
            job.model,
            type(job.task),
            job.method.name,
            job.lora.rank > 0,
            job.settings.precision,
            job.settings.epochs > 0,
        )
        if not (fault := None if path in self._proven else proof()):
            self._proven.add(path)
        return fault


def _eager(fault: str) -> str:
    return f"Training ran without CUDA graphs: {fault}"


def _fresh(job: TrialConfig, folder: Path) -> PreTrainedModel:
    torch.manual_seed(job.settings.seed)
    set_trust(folder, job.trusts_code)
    model = job.task.load_model(folder)
    if job.lora.rank:
        add_adapters(model, job.lora)
    return model


def _start_of(model: PreTrainedModel) -> dict[str, torch.Tensor]:
    return {name: tensor.detach().clone() for name, tensor in trainable_state(model).items()}


def _loaded(job: TrialConfig, identity: object, device: torch.device) -> _Kept:
    files = ExitStack()
    folder = files.enter_context(job.model.fetched())
    model, fast = _fresh(job, folder), job.settings.fast
    start = _start_of(model) if fast else {}
    if fast and device.type == "cpu":
        quicken_dropout(model)
    return _Kept(identity, folder, model.to(device), job.settings.seed, start, files=files)
