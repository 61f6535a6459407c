"""Parity checks: on one small step without dropout, a fast path must match the plain path."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import partial

import torch

from shiftsweep.infra.errors import first_line
from shiftsweep.trainables.batches import Batch, Batches
from shiftsweep.trainables.config import Fit, TrialConfig
from shiftsweep.trainables.examples import Splits
from shiftsweep.trainables.methods.base import Method
from shiftsweep.trainables.running.graphs import Graphs, Recorder
from shiftsweep.trainables.running.padded import PaddedRunner
from shiftsweep.trainables.running.precision import FP32, has_half_weights
from shiftsweep.trainables.running.runner import Runner, Tensors, fork_rng
from shiftsweep.trainables.update import Update

Results = Sequence[Sequence[torch.Tensor]]  # Each group of tensors, such as the gradients, is one vector.

_EXAMPLES, _FEWEST_EXAMPLES = 4, 2
_TOLERANCE = 1e-3
_REPLAY_TOLERANCE = 2e-2  # The order of a GPU's sums varies.
_HALF_TOLERANCE, _HALF_WEIGHTS_TOLERANCE = 2e-2, 1e-1
_HALF_FACTOR = 4  # In 16 bits, a fast path may be this many times as far from fp32 as the plain path is.


@dataclass(frozen=True)
class ParityChecks:
    """Each check returns what went wrong, or None. It changes no weights, method state or random state."""

    config: TrialConfig
    fit: Fit
    splits: Splits
    batches: Batches
    method: Method

    def check_layout(self, make_fast: Callable[[str], Runner], precision: str) -> str | None:
        model, output_kind = make_fast(precision).model, self.config.task.output_kind
        is_half = has_half_weights(model)  # Such a model cannot run in fp32.
        if model.device.type == "cpu" and not is_half:
            precision = FP32  # A CPU runs the same code in any precision, and this is the sharpest test.

        def compare(count: int) -> tuple[float, float]:
            results = partial(self._results, count=count)
            expected = results(PaddedRunner(model, precision if is_half else FP32, output_kind))
            tolerance = _HALF_WEIGHTS_TOLERANCE if is_half else _TOLERANCE
            if precision != FP32 and not is_half:
                rounding = _distance(results(PaddedRunner(model, precision, output_kind)), expected)
                tolerance = max(_HALF_TOLERANCE, _HALF_FACTOR * rounding)
            return _distance(results(make_fast(precision)), expected), tolerance

        def measure() -> tuple[float, float]:
            # Failing for lack of memory would lead to padding, which needs more. But if two examples do not
            # fit, a micro-batch will have one, and so no padding.
            with suppress(torch.OutOfMemoryError):
                return compare(_EXAMPLES)
            return compare(_FEWEST_EXAMPLES)

        return _run_check(model, measure)

    def check_graphs(self, runner: Runner, recorder: Recorder) -> str | None:
        def measure() -> tuple[float, float]:
            batch = self.batches.shortest(_EXAMPLES)
            first = self.batches.arrays(runner, batch)
            # This has the same shape and other content, so a graph that captured its batch gets it wrong.
            second = self.batches.arrays(runner, Batch(batch.labelled[::-1], batch.unlabelled[::-1]))
            eager = self._gradient_function(runner)
            graphs = Graphs(self._gradient_function(runner), runner.device, recorder)
            eager(runner.tensors(first))
            inputs = runner.tensors(second)
            with _forbid_synchronisation(runner.device):
                expected = eager(inputs)
            graphs(first)
            replayed = graphs(second)
            assert replayed
            return _distance(replayed, expected), _REPLAY_TOLERANCE

        return _run_check(runner.model, measure)

    def _results(self, runner: Runner, count: int) -> Results:
        """Return the loss and the gradients, or the model's outputs if there is no training."""
        torch.manual_seed(0)  # The method may draw random numbers.
        if self.method.context.steps:
            inputs = runner.tensors(self.batches.arrays(runner, self.batches.shortest(count)))
            return self._gradient_function(runner)(inputs)
        examples = next(examples for split in self.splits.values() for examples in split.values())
        batch = [examples[index] for index in range(min(count, len(examples)))]
        with torch.no_grad():
            logits, features_BH = self.config.task.run(runner, batch)
        return [[logits[logits.isfinite()]], [features_BH]]

    def _gradient_function(self, runner: Runner) -> Callable[[Tensors], Results]:
        update = Update(self.config, self.fit, runner, deepcopy(self.method))
        parameters = [parameter for parameter in runner.model.parameters() if parameter.requires_grad]

        def loss_and_gradients(inputs: Tensors) -> Results:
            loss = update.loss(inputs)
            gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
            return [[loss.detach(), update.loss_sum_and_count[0]], gradients]

        return loss_and_gradients


def _distance(actual: Results, expected: Results) -> float:
    """Return the largest relative distance between two groups of tensors, or NaN if one is not finite."""
    distances = []
    for tensors, references in zip(actual, expected, strict=True):
        gap = torch.stack([torch.dist(a, b) for a, b in zip(tensors, references, strict=True)]).norm()
        length = torch.stack([reference.norm() for reference in references]).norm()
        distances.append(gap / length.clamp(min=1e-3))
    return float(torch.stack(distances).max())


def _run_check(model: torch.nn.Module, measure: Callable[[], tuple[float, float]]) -> str | None:
    model.eval()
    try:
        with fork_rng(next(model.parameters()).device):
            distance, tolerance = measure()
    except Exception as error:  # If the plain path is at fault, the first step will raise the error again.
        return first_line(error)
    return None if distance <= tolerance else f"a step differs from the plain one by {distance:.1%}"


@contextmanager
def _forbid_synchronisation(device: torch.device) -> Iterator[None]:
    """Make a step that waits for the device fail here, since a failed capture can leave a GPU unusable."""
    with ExitStack() as stack:
        if device.type == "cuda":
            torch.cuda.set_sync_debug_mode("error")
            stack.callback(torch.cuda.set_sync_debug_mode, "default")
        yield
