"""The device's half of a training step, from a batch's tensors to new weights, with its optimiser."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import torch

from shiftsweep.analysis.metrics.calibration import BINS, LEAST_SOFT_MASS, SOFTNESS
from shiftsweep.infra.fingerprints import derived_seed
from shiftsweep.trainables.batches import UNLABELLED
from shiftsweep.trainables.config import Fit, TrialConfig
from shiftsweep.trainables.divergence import LossWatch
from shiftsweep.trainables.methods.base import Method, Step
from shiftsweep.trainables.micro_batches import accumulate_gradients
from shiftsweep.trainables.parameters import frozen_names
from shiftsweep.trainables.running.embedding_gradient import buffering
from shiftsweep.trainables.running.precision import FP16
from shiftsweep.trainables.running.runner import Runner, Tensors, fork_rng, strip_prefix
from shiftsweep.trainables.settings import TrainingSettings

# These settings reach a step only through its tensors, so one CUDA graph serves all their values.
_NOT_CAPTURED = ("learning_rate", "epochs", "warmup", "schedule", "seed", "batch_size")
_FIRST_LOSS_SCALE = 2.0**10  # Each overflow costs a step, and torch's 2**16 would cost a short trial several.
_START_AT_ZERO = (torch.optim.Adam, torch.optim.AdamW, torch.optim.SGD)  # NAdam's state, for one, does not.


class Update:
    def __init__(self, config: TrialConfig, fit: Fit, runner: Runner, method: Method) -> None:
        self.runner, self.method = runner, method
        self._task, self._settings = config.task, config.settings
        self._criterion = config.task.criterion(runner, fit.sources, config.settings)
        self.optimizer = make_optimizer(runner.model, config.settings)
        for optimizer in method.optimizers:
            for group in optimizer.param_groups:
                if group.get("fused") and "capturable" in group:  # The method did not know its device.
                    group["capturable"] = runner.device.type == "cuda"
        # Small gradients would round to zero in fp16, so the loss is scaled up for the backward pass.
        self.scaler = torch.amp.GradScaler(
            runner.device.type, _FIRST_LOSS_SCALE, enabled=runner.precision == FP16
        )
        self.scaler.scale(torch.zeros((), device=runner.device))  # This creates its tensors.
        self.loss_sum_and_count = torch.zeros(2, device=runner.device)
        # This records whether the method has ever turned finite losses into one that is not finite.
        self.method_diverged = torch.zeros((), dtype=torch.bool, device=runner.device)
        self.loss_watch = LossWatch(runner.device)
        self.step_number = 0
        # Updates with equal keys can share their CUDA graphs.
        self._graph_key = (
            {name: value for name, value in asdict(config.settings).items() if name not in _NOT_CAPTURED},
            (fit.sources, method.context.stage, frozen_names(runner.model)),
            (config.method, config.method_settings),
            {name: tensor.shape for name, tensor in _named_tensors(method).items()},
        )

    def __call__(self, *micro_batches: Tensors) -> None:
        self.optimizer.zero_grad()
        if len(micro_batches) == 1:
            loss = self.scaler.scale(self.loss(micro_batches[0]))
            with buffering(self.runner.model):
                loss.backward()
        else:
            accumulate_gradients(
                micro_batches, self._forward, lambda outputs: self.scaler.scale(self._compute_loss(outputs))
            )
        self.scaler.unscale_(self.optimizer)
        if self._settings.clip:
            torch.nn.utils.clip_grad_norm_(self.runner.model.parameters(), self._settings.clip)
        self.scaler.step(self.optimizer)  # This skips a step whose gradients have overflowed.
        self.scaler.update()
        self.optimizer.zero_grad()

    def loss(self, inputs: Tensors) -> torch.Tensor:
        return self._compute_loss(self._forward(inputs))

    def _forward(self, inputs: Tensors) -> Tensors:
        """Return all that the loss needs, with a row for each example."""
        losses_B, labels, forward, slopes, outcomes, sizes_B = self._criterion(inputs)
        if losses_B.shape != inputs["groups"].shape:
            raise ValueError(
                f"The task's losses have the shape {(*losses_B.shape,)}, not one for each example."
            )
        outputs = {
            "losses": losses_B,
            "logits": forward.logits,
            "labels": labels,
            "features": forward.features_BH,
            "groups": inputs["groups"],
            "unlabelled_features": forward.features_BH[:0],
            "unlabelled_groups": inputs["groups"][:0],
            "examples": inputs["examples"],
            "sizes": torch.ones_like(losses_B) if sizes_B is None else sizes_B,
        }
        if unlabelled := strip_prefix(UNLABELLED, inputs):
            # These examples draw their own dropout, so the labelled ones get the same as without them.
            with fork_rng(self.runner.device):
                torch.manual_seed(derived_seed(self._settings.seed, "unlabelled", self.step_number))
                outputs["unlabelled_features"] = self._task.forward(self.runner, unlabelled).features_BH
            outputs["unlabelled_groups"] = unlabelled["groups"]
        outputs["slopes"] = slopes() if self.method.uses_slopes else losses_B.detach()[:0]
        if "weights" in inputs:
            outputs["losses"] = losses_B * inputs["weights"]
            if self.method.uses_slopes:
                outputs["slopes"] = outputs["slopes"] * inputs["weights"]
        if self._settings.ece_penalty and outcomes:
            outputs["confidence"], outputs["correct"] = outcomes()
        return outputs

    def _compute_loss(self, outputs: Tensors) -> torch.Tensor:
        step = Step(
            number=self.step_number,
            losses_B=outputs["losses"],
            logits=outputs["logits"],
            labels=outputs["labels"],
            features_BH=outputs["features"],
            groups_B=outputs["groups"],
            unlabelled_features_UH=outputs["unlabelled_features"],
            unlabelled_groups_U=outputs["unlabelled_groups"],
            examples_B=outputs["examples"],
            sizes_B=outputs["sizes"],
            slopes_B=outputs["slopes"],
        )
        loss = self.method.loss(step)
        task_loss = step.losses_B.detach().sum()
        self.method_diverged.logical_or_(task_loss.isfinite() & ~loss.detach().isfinite().all())
        if "confidence" in outputs:
            penalty = soft_binned_ece(outputs["confidence"], outputs["correct"])
            loss = loss + self._settings.ece_penalty * penalty
        self.loss_watch.add(task_loss / len(step.losses_B))
        self.loss_sum_and_count[0] += task_loss
        self.loss_sum_and_count[1] += len(step.losses_B)
        return loss

    @property
    def optimizers(self) -> list[torch.optim.Optimizer]:
        return [self.optimizer, *self.method.optimizers]

    @property
    def loss_scale(self) -> dict[str, torch.Tensor]:
        """The scaler's own tensors, since its `state_dict` has copies that a CUDA graph would not see."""
        scaler: Any = self.scaler
        return {"scale": scaler._scale, "good_steps": scaler._growth_tracker} if scaler.is_enabled() else {}

    def can_stand_in_for(self, fresh: "Update") -> bool:
        """Return whether `reset_to` would make this update, and its graphs, do what the other does."""
        starts_at_zero = all(type(optimizer) in _START_AT_ZERO for optimizer in self.optimizers)
        return starts_at_zero and self._graph_key == fresh._graph_key

    @torch.no_grad()
    def reset_to(self, fresh: "Update") -> None:
        """Take on the state of a new update, in place so that graphs stay valid."""
        for name, tensor in self.loss_scale.items():
            tensor.copy_(fresh.loss_scale[name])
        method_tensors = _named_tensors(self.method)
        for name, tensor in _named_tensors(fresh.method).items():
            method_tensors[name].copy_(tensor)
        self.method.context, self.method.groups = fresh.method.context, fresh.method.groups
        for optimizer in self.optimizers:
            for parameter_state in optimizer.state.values():
                for tensor in parameter_state.values():
                    tensor.zero_()
        self.loss_sum_and_count.zero_()
        self.loss_watch.limit_and_steps.zero_()
        self.method_diverged.zero_()


def _named_tensors(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    return dict(module.named_parameters()) | dict(module.named_buffers())


def soft_binned_ece(confidence_B: torch.Tensor, correct_B: torch.Tensor) -> torch.Tensor:
    """Return the differentiable calibration error of Karandikar et al. (2021), with M bins."""
    centres_M = (torch.arange(BINS, device=confidence_B.device) + 0.5) / BINS
    members_BM = (-((confidence_B[:, None] - centres_M) ** 2) / SOFTNESS).softmax(dim=-1)
    mass_M = members_BM.sum(dim=0)
    gaps_M = (confidence_B - correct_B.to(confidence_B.dtype)) @ members_BM / mass_M.clamp(LEAST_SOFT_MASS)
    # The square root's slope is infinite at 0, which a batch reaches when it is confident and right.
    return ((mass_M * gaps_M**2).sum() / len(confidence_B) + 1e-12).sqrt()


def make_optimizer(model: torch.nn.Module, settings: TrainingSettings) -> torch.optim.Optimizer:
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    groups = [
        {"params": [p for p in parameters if p.ndim >= 2], "weight_decay": settings.weight_decay},
        {"params": [p for p in parameters if p.ndim < 2], "weight_decay": 0.0},
    ]
    device = parameters[0].device
    # The rate is a tensor, because a CUDA graph would capture a number as a constant.
    rate: Any = torch.tensor(settings.learning_rate, device=device)
    if settings.optimizer == "adamw":
        return torch.optim.AdamW(groups, lr=rate, fused=True, capturable=device.type == "cuda")
    optimizer = torch.optim.SGD(groups, lr=rate, momentum=0.9, fused=True)
    if settings.precision == "fp16":
        # Torch leaves the momentum uninitialised if the first step overflows and is skipped.
        for parameter in parameters:
            optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimizer


def set_learning_rate(optimizer: torch.optim.Optimizer, rate: float) -> None:
    for group in optimizer.param_groups:
        group["lr"].fill_(min(rate, torch.finfo().max))


def load_optimizer_state(
    optimizer: torch.optim.Optimizer, state: Mapping[int, Mapping[str, torch.Tensor]]
) -> None:
    """Load the state in place if the optimiser already has one, since a CUDA graph may hold its tensors."""
    if not optimizer.state:
        optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
        return
    for index, parameter_state in optimizer.state_dict()["state"].items():
        for name, tensor in parameter_state.items():
            tensor.copy_(state[index][name])


def learning_rate_at(step: int, steps: int, settings: TrainingSettings) -> float:
    """Return the rate after `step` finished steps. It is never zero, so that no step is wasted."""
    warmup_steps = round(settings.warmup * steps)
    if step < warmup_steps:
        return settings.learning_rate * (step + 1) / warmup_steps
    decayed = (step - warmup_steps) / (steps - warmup_steps)
    factors = {"linear": 1 - decayed, "cosine": (1 + math.cos(math.pi * decayed)) / 2, "constant": 1.0}
    return settings.learning_rate * factors[settings.schedule]
