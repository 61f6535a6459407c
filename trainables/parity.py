"""A fast path proves itself: on one small step without dropout, it must match the plain path."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy

import torch

from shiftsweep.infra.errors import first_line
from shiftsweep.trainables.batches import Batches
from shiftsweep.trainables.config import Fit, TrialConfig
from shiftsweep.trainables.examples import Splits
from shiftsweep.trainables.methods.base import Method
from shiftsweep.trainables.running.graphs import Graphs, Recorder
from shiftsweep.trainables.running.padded import PaddedRunner
from shiftsweep.trainables.running.runner import Runner, Tensors, fork_rng
from shiftsweep.trainables.update import Update

Found = Sequence[Sequence[torch.Tensor]]  # the loss and the gradients, each compared as a whole

_EXAMPLES = 4
_TOLERANCE = 1e-3  # of the distance, as a share of the length
_TOLERANCE_OF_REPLAY = 2e-2  # the order of a GPU's sums varies
_ROUNDING_FACTOR = 4  # in bf16, times the plain path's own distance from fp32
_ROUNDING_FLOOR = 2e-2


class ParityChecks:
    """Each gives what went wrong, or None. Weights, method and random numbers stay as they were."""

    def __init__(
        self, job: TrialConfig, fit: Fit, splits: Splits, batches: Batches, method: Method | None
    ) -> None:
        """A fit that takes no step has no `method`, and its outputs are compared."""
        self._job, self._fit, self._splits, self._batches, self._method = job, fit, splits, batches, method

    def of_packing(self, packed: Callable[[bool], Runner], bf16: bool) -> str | None:
        model = packed(False).model
        # A CPU runs the same code in either precision, and fp32 is the sharper test.
        bf16 = bf16 and model.device.type == "cuda"

        def excess() -> float:
            exact = self._found(PaddedRunner(model, False, self._job.task.output_kind))
            allowed = _TOLERANCE
            if bf16:
                rounding = distance(self._found(PaddedRunner(model, True, self._job.task.output_kind)), exact)
                allowed = max(_ROUNDING_FLOOR, _ROUNDING_FACTOR * rounding)
            return _beyond(distance(self._found(packed(bf16)), exact), allowed)

        return _fault(model, excess)

    def of_graphs(self, runner: Runner, recorder: Recorder) -> str | None:
        def excess() -> float:
            pairs = self._batches.shortest(_EXAMPLES)
            # The same size with other content, which a graph that froze its batch would get wrong.
            first, second = (self._batches.arrays(runner, [own[::way] for own in pairs]) for way in (1, -1))
            eager, graphs = self._gradients(runner), Graphs(self._gradients(runner), runner.device, recorder)
            eager(runner.tensors(first))
            inputs = runner.tensors(second)
            with _no_waiting_for(runner.device):
                expected = eager(inputs)
            graphs(first)
            replayed = graphs(second)
            assert replayed
            return _beyond(distance(replayed, expected), _TOLERANCE_OF_REPLAY)

        return _fault(runner.model, excess)

    def _found(self, runner: Runner) -> Found:
        torch.manual_seed(0)  # for a method that draws
        if self._method:
            return self._gradients(runner)(
                runner.tensors(self._batches.arrays(runner, self._batches.shortest(_EXAMPLES)))
            )
        examples = next(each for by_domain in self._splits.values() for each in by_domain.values())
        with torch.no_grad():
            forward = self._job.task.run(
                runner, [examples[at] for at in range(min(_EXAMPLES, len(examples)))]
            )
        return [[forward.logits[forward.logits.isfinite()]], [forward.features_BH]]

    def _gradients(self, runner: Runner) -> Callable[[Tensors], Found]:
        assert self._method
        update, parameters = (
            Update(self._job, self._fit, runner, deepcopy(self._method)),
            list(runner.model.parameters()),
        )

        def found(inputs: Tensors) -> Found:
            loss = update.loss(inputs)
            learnt = [parameter for parameter in parameters if parameter.requires_grad]
            return [
                [loss.detach(), update.loss_sum_and_count[0]],
                torch.autograd.grad(loss, learnt, materialize_grads=True),
            ]

        return found


def distance(found: Found, exact: Found) -> float:
    """The largest of the parts' relative distances. NaN if one is not finite."""
    shares = []
    for ours, theirs in zip(found, exact, strict=True):
        gap = torch.stack([torch.dist(a, b) for a, b in zip(ours, theirs, strict=True)]).norm()
        shares.append(gap / torch.stack([each.norm() for each in theirs]).norm().clamp(min=1e-3))
    return float(torch.stack(shares).max())


def _beyond(found: float, allowed: float) -> float:
    return 0.0 if found <= allowed else found


def _fault(model: torch.nn.Module, excess: Callable[[], float]) -> str | None:
    try:
        with _undisturbed(model):
            gap = excess()
    except Exception as error:  # if the plain path is at fault, the first step will say so
        return first_line(error)
    return f"a step differs from the plain one by {gap:.1%}" if gap else None


@contextmanager
def _no_waiting_for(device: torch.device) -> Iterator[None]:
    """A step that waits fails here, since a capture that fails can leave the device unusable."""
    with ExitStack() as stack:
        if device.type == "cuda":
            torch.cuda.set_sync_debug_mode("error")
            stack.callback(torch.cuda.set_sync_debug_mode, "default")
        yield


@contextmanager
def _undisturbed(model: torch.nn.Module) -> Iterator[None]:
    model.eval()
    device = next(model.parameters()).device
    with fork_rng(device):
        yield
