"""The device's half of a training step: from a batch's tensors to new weights."""

import re
from dataclasses import fields, replace

import torch

from shiftsweep.analysis.calibration.measures import BINS, LEAST_SOFT_MASS, SOFTNESS
from shiftsweep.infra.fingerprints import derived_seed
from shiftsweep.trainables.config import Fit, TrialConfig
from shiftsweep.trainables.methods.base import Method, Step
from shiftsweep.trainables.micro_batches import backward_in_parts
from shiftsweep.trainables.optimisation import make_optimizer
from shiftsweep.trainables.running.runner import Runner, Tensors, fork_rng

UNLABELLED = "unlabelled/"  # starts the names of those rows' tensors
_STEP = [re.sub("_[A-Z]+$", "", field.name) for field in fields(Step)[1:]]  # without their shapes


class Update:
    def __init__(self, job: TrialConfig, fit: Fit, runner: Runner, method: Method) -> None:
        self.runner, self.method = runner, method
        self._task, self._settings = job.task, job.settings
        self._criterion = job.task.criterion(runner, fit.sources, job.settings)
        self.optimizer = make_optimizer(runner.model, job.settings)
        for group in (group for optimizer in method.optimizers for group in optimizer.param_groups):
            if group.get("fused") and "capturable" in group:  # only now is its device known
                group["capturable"] = runner.device.type == "cuda"
        self.loss_sum_and_count = torch.zeros(2, device=runner.device)
        # Whether the method has ever turned finite losses into one that is not.
        self.method_diverged = torch.zeros((), dtype=torch.bool, device=runner.device)
        self.number = 0  # of finished steps
        # All that a graph of this step would freeze. The settings that are blanked only reach it as tensors.
        free = {"learning_rate": 0, "epochs": 0, "warmup": 0, "schedule": "", "seed": 0, "batch_size": 0}
        shapes = {name: tensor.shape for name, tensor in _tensors_of(method).items()}
        self.frozen = (replace(job.settings, **free), fit.sources, job.method, job.method_settings, shapes)  # type: ignore[arg-type]

    def __call__(self, *parts: Tensors) -> None:
        """Several parts are one batch."""
        self.optimizer.zero_grad()
        if len(parts) == 1:
            self.loss(*parts).backward()
        else:
            backward_in_parts(parts, self._outputs, self._loss_of)
        if self._settings.clip:
            torch.nn.utils.clip_grad_norm_(self.runner.model.parameters(), self._settings.clip)
        self.optimizer.step()
        self.optimizer.zero_grad()

    def loss(self, inputs: Tensors) -> torch.Tensor:
        return self._loss_of(self._outputs(inputs))

    def _outputs(self, inputs: Tensors) -> Tensors:
        """All that the loss needs, with a row for each example."""
        losses_B, labels, forward, slopes, outcomes, sizes_B = self._criterion(inputs)
        unlabelled = self._unlabelled(inputs) or (forward.features_BH[:0], inputs["groups"][:0])
        outputs = {
            "losses": losses_B,
            "logits": forward.logits,
            "labels": labels,
            "features": forward.features_BH,
            "groups": inputs["groups"],
            "unlabelled_features": unlabelled[0],
            "unlabelled_groups": unlabelled[1],
            "examples": inputs["examples"],
            "sizes": torch.ones_like(losses_B) if sizes_B is None else sizes_B,
            "slopes": slopes() if self.method.uses_slopes else losses_B.detach()[:0],
        }
        if "weights" in inputs:
            outputs["losses"] = losses_B * inputs["weights"]
            if self.method.uses_slopes:
                outputs["slopes"] = outputs["slopes"] * inputs["weights"]
        if self._settings.ece_penalty and outcomes:
            outputs["confidence"], outputs["correct"] = outcomes()
        return outputs

    def _loss_of(self, outputs: Tensors) -> torch.Tensor:
        loss = self.method.loss(Step(self.number, *(outputs[name] for name in _STEP)))
        task_loss = outputs["losses"].detach().sum()
        self.method_diverged.logical_or_(task_loss.isfinite() & ~loss.detach().isfinite().all())
        if "confidence" in outputs:
            penalty = soft_binned_ece(outputs["confidence"], outputs["correct"])
            loss = loss + self._settings.ece_penalty * penalty
        self.loss_sum_and_count[0] += task_loss
        self.loss_sum_and_count[1] += len(outputs["losses"])
        return loss

    @property
    def optimizers(self) -> list[torch.optim.Optimizer]:
        return [self.optimizer, *self.method.optimizers]

    @torch.no_grad()
    def start_again_as(self, fresh: "Update") -> None:
        """In place, so that the graphs of this one serve a fit whose `frozen` is equal."""
        own = _tensors_of(self.method)
        for name, tensor in _tensors_of(fresh.method).items():
            own[name].copy_(tensor)
        self.method.context, self.method.groups = fresh.method.context, fresh.method.groups
        for optimizer in self.optimizers:
            for slots in optimizer.state.values():
                for tensor in slots.values():
                    tensor.zero_()
        self.loss_sum_and_count.zero_()
        self.method_diverged.zero_()

    def _unlabelled(self, inputs: Tensors) -> tuple[torch.Tensor, torch.Tensor] | None:
        if not (own := under(UNLABELLED, inputs)):
            return None
        device = self.runner.device
        # With dropout of its own, so that the labelled rows get the same as without it.
        with fork_rng(device):
            torch.manual_seed(derived_seed(self._settings.seed, "unlabelled", self.number))
            return self._task.forward(self.runner, own).features_BH, own["groups"]


def under(prefix: str, tensors: Tensors) -> Tensors:
    return {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}


def _tensors_of(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    return dict(module.named_parameters()) | dict(module.named_buffers())


def soft_binned_ece(confidence_B: torch.Tensor, correct_B: torch.Tensor) -> torch.Tensor:
    centres_M = (torch.arange(BINS, device=confidence_B.device) + 0.5) / BINS
    members_BM = (-((confidence_B[:, None] - centres_M) ** 2) / SOFTNESS).softmax(dim=-1)
    mass_M = members_BM.sum(dim=0)
    gaps_M = (confidence_B - correct_B.to(confidence_B.dtype)) @ members_BM / mass_M.clamp(LEAST_SOFT_MASS)
    # The root's slope is infinite at 0, where a batch is sure and right.
    return ((mass_M * gaps_M**2).sum() / len(confidence_B) + 1e-12).sqrt()
