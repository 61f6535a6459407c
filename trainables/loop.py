"""The one training loop: a fit's model, method and optimiser, advanced a step at a time."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import chain
from pathlib import Path

import numpy as np
import torch

from shiftsweep.infra.fingerprints import derived_seed
from shiftsweep.trainables.examples import Splits
from shiftsweep.trainables.job import Fit, Job
from shiftsweep.trainables.methods.base import Context, Step
from shiftsweep.trainables.methods.groups import TrainingData
from shiftsweep.trainables.optimisation import learning_rate_at, make_optimizer
from shiftsweep.trainables.penalty import soft_binned_ece
from shiftsweep.trainables.runner import PaddedRunner
from shiftsweep.trainables.sampling import BatchOrder
from shiftsweep.trainables.tasks.base import Evaluation

Tensors = Mapping[str, torch.Tensor]


class Diverged(ArithmeticError):
    def __init__(self, what: str, step: int) -> None:
        super().__init__(f"Diverged: {what} is not finite by step {step}. Try a lower learning_rate.")


class Loop:
    def __init__(self, job: Job, fit: Fit, splits: Splits, model_folder: Path, device: torch.device) -> None:
        self._job, self._splits = job, splits
        settings = job.settings
        self._training = [splits["train"][source] for source in fit.sources]
        sizes = tuple(map(len, self._training))
        self._order = BatchOrder(sizes, fit.shares, settings.batch_size, settings.seed)
        self.step = 0
        self.steps = self._order.steps(settings.epochs)
        drawn = [source for source, draws in zip(fit.sources, self._order.draws, strict=True) if draws]
        self.trained_on = drawn if self.steps else []
        self.adapted_to = list(fit.unlabelled) if self.steps else []
        self._unlabelled = [splits["unlabelled"][domain] for domain in fit.unlabelled]
        self._unlabelled_order = BatchOrder(
            tuple(map(len, self._unlabelled)),
            [1.0] * len(fit.unlabelled) or None,
            settings.batch_size,
            derived_seed(settings.seed, "unlabelled"),
        )

        torch.manual_seed(settings.seed)
        self.model = job.task.load_model(model_folder)
        self.runner = PaddedRunner(self.model, device, settings.precision)
        context = Context.of(job, fit, sizes, job.task.feature_width(self.model), self.steps)
        self._unlabelled_groups = np.array([context.domains.index(domain) for domain in fit.unlabelled])
        self.method = job.method(job.method_settings, context)
        data = TrainingData(
            dict(zip(fit.sources, self._training, strict=True)), self._order.draws, model_folder
        )
        self._starts = data.starts
        if self.steps:
            self.method.prepare(data)
        self.method.to(device)
        # Whatever the method drew to set itself up, dropout is the same as under any other.
        torch.manual_seed(derived_seed(settings.seed, "dropout"))

        self._criterion = job.task.criterion(self.runner, fit.sources, settings)
        self._optimizer = make_optimizer(self.model, settings)
        self._loss_sum_and_count = torch.zeros(2, device=device)

    def train_step(self) -> None:
        settings = self._job.settings
        pairs = self._order.batch(self.step)
        groups_B = self.runner.tensor(np.ascontiguousarray(pairs[:, 0]))
        if not self.model.training:
            self.model.train()
        losses_B, labels_B, forward, outcomes, sizes_B = self._criterion(
            [self._training[source][row] for source, row in pairs], groups_B
        )
        unlabelled = self._unlabelled_batch() if self._unlabelled else (forward.features_BH[:0], groups_B[:0])
        step = Step(
            self.step,
            losses_B,
            forward.logits,
            labels_B,
            forward.features_BH,
            groups_B,
            *unlabelled,
            examples_B=self.runner.tensor(self._starts[pairs[:, 0]] + pairs[:, 1]),
            sizes_B=torch.ones_like(losses_B) if sizes_B is None else sizes_B,
        )
        loss = self.method.loss(step)
        if settings.ece_penalty and outcomes:
            loss = loss + settings.ece_penalty * soft_binned_ece(*outcomes())
        loss.backward()
        if settings.clip:
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), settings.clip)
        for group in self._optimizer.param_groups:
            group["lr"] = learning_rate_at(self.step, self.steps, settings)
        self._optimizer.step()
        self._optimizer.zero_grad()
        self._loss_sum_and_count[0] += losses_B.detach().sum()
        self._loss_sum_and_count[1] += len(pairs)
        self.step += 1

    def _unlabelled_batch(self) -> tuple[torch.Tensor, torch.Tensor]:
        pairs = self._unlabelled_order.batch(self.step)
        device = self.runner.device
        # With dropout of its own, so that the labelled rows get the same as without it.
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            torch.manual_seed(derived_seed(self._job.settings.seed, "unlabelled", self.step))
            forward = self._job.task.forward(self.runner, [self._unlabelled[at][row] for at, row in pairs])
        return forward.features_BH, self.runner.tensor(self._unlabelled_groups[pairs[:, 0]])

    def take_metrics(self) -> dict[str, float]:
        """The mean task loss and the method's figures since the last call, which waits for the device."""
        total, count = self._loss_sum_and_count.tolist()
        if not np.isfinite(total):
            raise Diverged("the training loss", self.step)
        self._loss_sum_and_count.zero_()
        return {"loss": total / count, **self.method.take_metrics()}

    def evaluate(self, split: str, domain: str) -> Evaluation:
        self.model.eval()
        # Without gradients, twice the training batch fits wherever training does.
        batch_size = 2 * self._job.settings.batch_size
        with torch.no_grad():
            return self._job.task.evaluate(
                self.runner, self._splits[split][domain], domain, self.trained_on, batch_size
            )

    def state(self) -> dict[str, torch.Tensor]:
        """All that, with `step`, decides the rest of the fit. Schedule and data order follow from `step`."""
        state = {f"model/{name}": tensor for name, tensor in self._weights().items()}
        state |= {f"method/{name}": tensor for name, tensor in self.method.state_dict().items()}
        for which, optimizer in enumerate([self._optimizer, *self.method.optimizers]):
            for index, slots in optimizer.state_dict()["state"].items():
                state |= {f"optimizer/{which}/{index}/{name}": tensor for name, tensor in slots.items()}
        state |= {"loss": self._loss_sum_and_count, "random/cpu": torch.get_rng_state()}
        if self.runner.device.type == "cuda":
            state["random/cuda"] = torch.cuda.get_rng_state()
        return {name: tensor.detach().cpu().contiguous() for name, tensor in state.items()}

    def restore(self, state: Tensors, step: int) -> None:
        with torch.no_grad():
            for name, tensor in self._weights().items():
                tensor.copy_(state[f"model/{name}"])
        self.method.load_state_dict(_under("method/", state))
        for which, optimizer in enumerate([self._optimizer, *self.method.optimizers]):
            slots: dict[int, dict[str, torch.Tensor]] = defaultdict(dict)
            for key, tensor in _under(f"optimizer/{which}/", state).items():
                index, name = key.split("/")
                slots[int(index)][name] = tensor.clone()  # the original maps a file that will be deleted
            optimizer.load_state_dict({**optimizer.state_dict(), "state": slots})
        self._loss_sum_and_count.copy_(state["loss"])
        torch.set_rng_state(state["random/cpu"].clone())
        if self.runner.device.type == "cuda" and "random/cuda" in state:
            torch.cuda.set_rng_state(state["random/cuda"].clone())
        self.step = step

    def _weights(self) -> Tensors:
        """The model's `state_dict`, with tied weights listed once."""
        saved = self.model.state_dict()
        named = chain(self.model.named_parameters(), self.model.named_buffers())
        return {name: tensor for name, tensor in named if name in saved}


def _under(prefix: str, state: Tensors) -> Tensors:
    return {key.removeprefix(prefix): tensor for key, tensor in state.items() if key.startswith(prefix)}
