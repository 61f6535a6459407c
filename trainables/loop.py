"""The one training loop: a fit's model, method and optimiser, advanced a step at a time."""

from collections import defaultdict

import numpy as np
import torch

from shiftsweep.infra.fingerprints import derived_seed
from shiftsweep.trainables.batches import Batches
from shiftsweep.trainables.config import Fit, TrialConfig
from shiftsweep.trainables.examples import Splits
from shiftsweep.trainables.methods.base import Context
from shiftsweep.trainables.methods.groups import TrainingData
from shiftsweep.trainables.optimisation import learning_rate_at, load_slots, set_learning_rate
from shiftsweep.trainables.parameters import load_trainable_state, trainable_state
from shiftsweep.trainables.parity import ParityChecks
from shiftsweep.trainables.running.runner import Tensors
from shiftsweep.trainables.tasks.base import Evaluation
from shiftsweep.trainables.update import Update, under
from shiftsweep.trainables.worker import Worker


class Diverged(ArithmeticError):
    def __init__(self, what: str, step: int, advice: str = "Try a lower learning_rate.") -> None:
        super().__init__(f"Diverged: {what} is not finite by step {step}. {advice}")


class Loop:
    def __init__(self, job: TrialConfig, fit: Fit, splits: Splits, worker: Worker, parts: int = 1) -> None:
        self._job, self._splits, self._parts = job, splits, parts
        self._batches = batches = Batches(job, fit, splits)
        self.step, self.steps = 0, batches.order.steps(job.settings.epochs)
        drawn = [source for source, draws in zip(fit.sources, batches.order.draws, strict=True) if draws]
        self.trained_on = drawn if self.steps else []
        self.adapted_to = list(fit.unlabelled) if self.steps else []
        self.notices: list[str] = []

        self.model, self.model_folder = worker.model(job)
        torch.manual_seed(derived_seed(job.settings.seed, "method"))
        context = Context.of(job, fit, batches.sizes, job.task.feature_width(self.model), self.steps)
        self.method = job.method(job.method_settings, context)
        if self.steps:
            self.method.prepare(TrainingData(batches.training, batches.order.draws, self.model_folder))
        self.method.to(worker.device)
        parity_checks = ParityChecks(job, fit, splits, batches, self.method if self.steps else None)
        self.runner = worker.runner(job, self.model, parity_checks, self.notices)
        self._update = Update(job, fit, self.runner, self.method)
        if parts > 1:
            worker.drop_graphs()
            self.notices.append(f"Each batch was taken in {parts} parts, as it did not fit in memory.")
        elif self.steps:
            self._update, self._take_step = worker.stepper(job, self._update, parity_checks, self.notices)
            self.method = self._update.method
        # Whatever the method drew to set itself up, dropout is the same as under any other.
        torch.manual_seed(derived_seed(job.settings.seed, "dropout"))

    def train_step(self) -> int:
        """Returns its tokens."""
        if not self.model.training:
            self.model.train()
        set_learning_rate(self._update.optimizer, learning_rate_at(self.step, self.steps, self._job.settings))
        self._update.number = self.step
        pairs = self._batches.pairs(self.step)
        if self._parts == 1:
            self._take_step(self._batches.arrays(self.runner, pairs))
        else:
            parts = self._batches.in_parts(pairs, self._parts)
            self._update(*(self.runner.tensors(self._batches.arrays(self.runner, own)) for own in parts))
        self.step += 1
        return self._batches.tokens(pairs)

    def take_metrics(self) -> dict[str, float]:
        """The mean task loss and the method's figures since the last call, which waits for the device."""
        total, count = self._update.loss_sum_and_count.tolist()
        if self._update.method_diverged.item():
            raise Diverged(
                f"the loss of the method {self.method.name}",
                self.step,
                "The task's loss was finite, so check the method's settings and its `loss`, which must skip "
                "logits of -inf.",
            )
        if not np.isfinite(total):
            raise Diverged("the training loss", self.step)
        self._update.loss_sum_and_count.zero_()
        return {"loss": total / count, **self.method.take_metrics()}

    def evaluate(self, split: str, domain: str) -> Evaluation:
        self.model.eval()
        # Without gradients, twice the training batch fits wherever training does.
        batch_size = max(1, 2 * self._job.settings.batch_size // self._parts)
        with torch.no_grad():
            return self._job.task.evaluate(
                self.runner, self._splits[split][domain], domain, self.trained_on, batch_size
            )

    def state(self) -> dict[str, torch.Tensor]:
        """A copy of all that decides the rest of the fit, with `step`, which gives rate and batches."""
        state = {f"model/{name}": tensor for name, tensor in trainable_state(self.model).items()}
        state |= {f"method/{name}": tensor for name, tensor in self.method.state_dict().items()}
        for which, optimizer in enumerate(self._update.optimizers):
            for index, slots in optimizer.state_dict()["state"].items():
                state |= {f"optimizer/{which}/{index}/{name}": tensor for name, tensor in slots.items()}
        state |= {"loss": self._update.loss_sum_and_count, "random/cpu": torch.get_rng_state()}
        if self.runner.device.type == "cuda":
            state["random/cuda"] = torch.cuda.get_rng_state()
        return {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in state.items()}

    def restore(self, state: Tensors, step: int) -> None:
        load_trainable_state(self.model, under("model/", state))
        self.method.load_state_dict(under("method/", state))
        for which, optimizer in enumerate(self._update.optimizers):
            slots: dict[int, dict[str, torch.Tensor]] = defaultdict(dict)
            for key, tensor in under(f"optimizer/{which}/", state).items():
                index, name = key.split("/")
                slots[int(index)][name] = tensor.clone()  # the original maps a file that will be deleted
            load_slots(optimizer, slots)
        self._update.loss_sum_and_count.copy_(state["loss"])
        torch.set_rng_state(state["random/cpu"].clone())
        if self.runner.device.type == "cuda" and "random/cuda" in state:
            torch.cuda.set_rng_state(state["random/cuda"].clone())
        self.step = step
