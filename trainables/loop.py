"""The training loop: one stage's model, method and optimiser, advanced a step at a time."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import torch

from shiftsweep.infra.fingerprints import derived_seed
from shiftsweep.trainables.batches import Batches, draws_per_epoch
from shiftsweep.trainables.config import Fit, TrialConfig, TrialFailed
from shiftsweep.trainables.divergence import FACTOR
from shiftsweep.trainables.evaluator import Evaluator
from shiftsweep.trainables.examples import Examples, Splits, batches_by_length
from shiftsweep.trainables.masking import Masker
from shiftsweep.trainables.methods.base import Context
from shiftsweep.trainables.methods.erm import Erm
from shiftsweep.trainables.methods.groups import TrainingData
from shiftsweep.trainables.micro_batches import concatenate_padded
from shiftsweep.trainables.parameters import freeze, load_trainable_state, trainable_state
from shiftsweep.trainables.parity import ParityChecks
from shiftsweep.trainables.retreat import Retreat
from shiftsweep.trainables.running.packed import PackedRunner
from shiftsweep.trainables.running.runner import Arrays, Forward, Tensors, add_prefix, strip_prefix
from shiftsweep.trainables.settings import Settings
from shiftsweep.trainables.stages import Pretraining, Stage, stage_data, stages_of
from shiftsweep.trainables.tasks.base import Evaluation
from shiftsweep.trainables.tokenizers import load_tokenizer
from shiftsweep.trainables.update import Update, learning_rate_at, load_optimizer_state, set_learning_rate
from shiftsweep.trainables.worker import Worker

# These are the prefixes of what stages hand over. The last one is for the next stage alone.
OUTPUTS, PRETRAINED, _PREVIOUS = "outputs/", "pretrained/", "previous/"
_MOST_BATCHES_AT_ONCE = 8
_STEPS_BETWEEN_CHECKS_ON_GPU = 50  # A check waits for the GPU, which then waits for the next batch.


class Diverged(TrialFailed):
    def __init__(self, what: str, step: int, advice: str = "Try a lower learning_rate.") -> None:
        super().__init__(f"Diverged: {what} by step {step}. {advice}")


class Loop:
    """Trains one stage of a fit. By default that is the last stage, on the fit's own data.

    `handover` has what the earlier stages' `hand_over` returned, or is a checkpoint of this stage.
    """

    def __init__(
        self,
        config: TrialConfig,
        fit: Fit,
        splits: Splits,
        worker: Worker,
        retreat: Retreat = Retreat(),  # noqa: B008
        stage: Stage | None = None,
        handover: Tensors | None = None,
    ) -> None:
        self.stage = stage or replace(stages_of(config)[-1], data=None)
        sweep_task, adapted_to = config.task, config.adapted_to(fit)
        self._config = config = self.stage.configure(config)
        if self.stage.plain_loss:
            config = replace(config, method=Erm, method_settings=Settings())
        self._splits, self._micro_batches, handover = splits, retreat.micro_batches, handover or {}
        self._worker, self._may_capture = worker, retreat.may_capture and retreat.micro_batches == 1
        self.notices: list[str] = []
        self._evaluator: Evaluator | None = None

        self.model, self.model_folder = worker.model(config)
        pretrained_weights = {} if self.stage.model else strip_prefix(PRETRAINED, handover)
        previous_weights = strip_prefix(_PREVIOUS, handover)
        load_trainable_state(self.model, trainable_state(self.model) | pretrained_weights | previous_weights)
        freeze(self.model, self.stage.frozen(self.model) if self.stage.frozen else [])

        outputs = strip_prefix(OUTPUTS, handover)
        self._data = stage_data(sweep_task, config.settings, self.stage.reading(fit), splits, outputs)
        stage_fit, training = self.stage.training_data(fit, self._data)
        masker = Masker(load_tokenizer(self.model_folder), self.stage.masking) if self.stage.masking else None
        drawn_from = {"train": training, "unlabelled": self._data.unlabelled}
        self._batches = Batches(config, stage_fit, drawn_from, masker)
        self.step, self.steps = 0, self._batches.order.steps(config.settings.epochs)
        self.steps_per_epoch, self._scheduled_steps = self._batches.order.steps_per_epoch, self.steps
        self._set_up_step(config, stage_fit, worker)
        # Whatever the method drew to set itself up, dropout is the same as under any other method.
        torch.manual_seed(derived_seed(config.settings.seed, "dropout"))

        self.trained_on: list[str] = []
        self.adapted_to: list[str] = []
        if self.steps or previous_weights:
            draws = draws_per_epoch([len(examples) for examples in self._data.train.values()], fit.shares)
            self.trained_on = [source for source, count in zip(fit.sources, draws, strict=True) if count]
            self.adapted_to = adapted_to

    def _set_up_step(self, config: TrialConfig, fit: Fit, worker: Worker) -> None:
        batches, width = self._batches, config.task.feature_width(self.model)
        torch.manual_seed(derived_seed(config.settings.seed, "method"))
        context = Context.of(config, fit, batches.sizes, width, self.steps, self.stage.name)
        self.method = config.method(config.method_settings, context)
        if self.steps:
            self.method.prepare(TrainingData(batches.training, batches.order.draws, self.model_folder))
        self.method.to(worker.device)
        checks = ParityChecks(config, fit, self._splits, batches, self.method)
        self.runner = worker.runner(config, checks, self.notices)
        self._update = Update(config, fit, self.runner, self.method)
        self._take_step: Callable[[Arrays], None] | None = None
        if not self._may_capture:
            worker.drop_graphs()
        elif self.steps:
            self._update, self._take_step = worker.step_function(config, self._update, checks, self.notices)
            self.method = self._update.method

    def paths(self) -> dict[str, str]:
        """Return how the steps are really run, which a failed check or capture may have changed."""
        runner = self.runner
        return {
            "precision": runner.precision,
            "batches": runner.layout,
            "attention": runner.kernel_name if isinstance(runner, PackedRunner) else "own",
            "steps": "graphs" if self._take_step and self._worker.has_graphs else "eager",
        }

    def train_step(self) -> int:
        """Take one optimiser step, and return the number of tokens in its batch."""
        if not self.model.training:
            self.model.train()
        learning_rate = learning_rate_at(self.step, self._scheduled_steps, self._config.settings)
        set_learning_rate(self._update.optimizer, learning_rate)
        self._update.step_number = self.step
        batch = self._batches.at_step(self.step)
        if self._take_step:
            self._take_step(self._batches.arrays(self.runner, batch))
        else:
            arrays = [self._batches.arrays(self.runner, part) for part in batch.split(self._micro_batches)]
            self._update(*map(self.runner.tensors, arrays))
        self.step += 1
        self._evaluator = None
        if self.runner.device.type == "cpu" or self.step % _STEPS_BETWEEN_CHECKS_ON_GPU == 0:
            self._refuse_divergence()
        return self._batches.count_tokens(batch)

    def end_at(self, epoch: float) -> None:
        """Make training end early. The learning rate keeps the schedule of all the epochs."""
        self.steps = min(self.steps, self._batches.order.steps(epoch))

    def take_metrics(self) -> dict[str, float]:
        """Return the mean loss and the method's metrics since the last call. This waits for the device."""
        self._refuse_divergence()
        total, count = self._update.loss_sum_and_count.tolist()
        self._update.loss_sum_and_count.zero_()
        return {"loss": total / count, **self.method.take_metrics()}

    def _refuse_divergence(self) -> None:
        if self._update.method_diverged.item():
            raise Diverged(
                f"the loss of the method {self.method.name} is not finite",
                self.step,
                "The task's loss was finite, so check the method's settings and its `loss`, which must skip "
                "logits of -inf.",
            )
        if not self._update.loss_sum_and_count.isfinite().all():
            raise Diverged("the training loss is not finite", self.step)
        if self._update.loss_watch.has_exploded():
            raise Diverged(f"the training loss stays over {FACTOR} times its first value", self.step)

    @property
    def _evaluation_batch_size(self) -> int:
        # Without gradients, twice the training batch fits wherever training does.
        settings, factor = self._config.settings, 2
        # A GPU idles on small batches. Training keeps every layer's activations, and evaluation only one's.
        if self.runner.device.type == "cuda" and not settings.gradient_checkpointing:
            layers = getattr(self.model.config.get_text_config(), "num_hidden_layers", 1)
            factor = min(max(factor, layers // 2), _MOST_BATCHES_AT_ONCE)
        return max(1, factor * settings.batch_size // self._micro_batches)

    @torch.no_grad()
    def evaluate(self, split: str, domain: str) -> Evaluation:
        self.model.eval()
        if not self._evaluator:
            task, batch_size = self._config.task, self._evaluation_batch_size
            self._evaluator = Evaluator(task, self.runner, self._splits, self.trained_on, batch_size)
        return self._evaluator(split, domain)

    def load_weights(self, state: Tensors) -> None:
        load_trainable_state(self.model, state)
        self._evaluator = None

    @torch.no_grad()
    def predict(self, examples: Examples) -> Forward:
        """Return the logits and features of the examples, in their order and on the CPU."""
        self.model.eval()
        batches = batches_by_length(examples.lengths, self._evaluation_batch_size)
        logits, features = [], []
        for indices in batches:
            forward = self._config.task.run(self.runner, [examples[index] for index in indices])
            logits.append(forward.logits.cpu())
            features.append(forward.features_BH.cpu())
        order = np.argsort(np.concatenate(batches))
        return Forward(concatenate_padded(logits, -torch.inf)[order], torch.cat(features)[order])

    def hand_over(self, next_stage: Stage, trial_config: TrialConfig) -> dict[str, torch.Tensor]:
        """Return a copy of what later stages need of this one: its outputs, and weights to start from."""
        state = {}
        if self.stage.outputs:
            if not isinstance(outputs := self.stage.outputs(self._data, self.predict), Mapping):
                raise TypeError(f"`outputs` of the stage {self.stage.name} must return arrays by name.")
            for name, values in outputs.items():
                state[f"{OUTPUTS}{self.stage.name}/{name}"] = torch.as_tensor(values)
        weights = trainable_state(self.model)
        body = {
            name: weights[name] for name in weights if name.startswith(f"{self.model.base_model_prefix}.")
        }
        if isinstance(self.stage, Pretraining):
            state |= add_prefix(PRETRAINED, body)
        elif next_stage.start_from == "previous" and next_stage.model == self.stage.model:
            keeps_head = next_stage.configure(trial_config).task.model_key() == self._config.task.model_key()
            state |= add_prefix(_PREVIOUS, weights if keeps_head else body)
        return copy_to_host(state)

    def state(self) -> dict[str, torch.Tensor]:
        """Return a copy of all that decides the rest of the fit. The step gives the rate and the batches."""
        state = add_prefix("model/", trainable_state(self.model))
        state |= add_prefix("method/", self.method.state_dict())
        for number, optimizer in enumerate(self._update.optimizers):
            for index, parameter_state in optimizer.state_dict()["state"].items():
                state |= add_prefix(f"optimizer/{number}/{index}/", parameter_state)
        state |= {"loss": self._update.loss_sum_and_count, "random/cpu": torch.get_rng_state()}
        state["loss_watch"] = self._update.loss_watch.limit_and_steps
        state |= add_prefix("loss_scale/", self._update.loss_scale)
        if self.runner.device.type == "cuda":
            state["random/cuda"] = torch.cuda.get_rng_state()
        return copy_to_host(state)

    def restore(self, state: Tensors, step: int) -> None:
        self.load_weights(strip_prefix("model/", state))
        self.method.load_state_dict(strip_prefix("method/", state))
        for number, optimizer in enumerate(self._update.optimizers):
            optimizer_state: dict[int, dict[str, torch.Tensor]] = defaultdict(dict)
            for key, tensor in strip_prefix(f"optimizer/{number}/", state).items():
                index, name = key.split("/")
                optimizer_state[int(index)][name] = tensor.clone()
            load_optimizer_state(optimizer, optimizer_state)
        self._update.loss_sum_and_count.copy_(state["loss"])
        if "loss_watch" in state:  # Stored checkpoints may lack it.
            self._update.loss_watch.limit_and_steps.copy_(state["loss_watch"])
        for name, tensor in self._update.loss_scale.items():
            tensor.copy_(state[f"loss_scale/{name}"])
        torch.set_rng_state(state["random/cpu"].clone())
        if self.runner.device.type == "cuda" and "random/cuda" in state:
            torch.cuda.set_rng_state(state["random/cuda"].clone())
        self.step = step


def copy_to_host(state: Tensors) -> dict[str, torch.Tensor]:
    return {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in state.items()}
