"""A CUDA graph's stand-in on a CPU. Like one, it replays operations on fixed tensors and frozen numbers,
runs no Python in between, and cannot wait for the device while it captures.
"""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from shiftsweep.trainables.running import attention, graphs, packed
from shiftsweep.trainables.running.graphs import CaptureFailed
from tests.support import flash  # noqa: F401

_WAITING = ("_local_scalar_dense", "nonzero", "masked_select", "unique", "bincount", "equal")


_FACTORIES = (
    torch.arange,
    torch.zeros,
    torch.ones,
    torch.full,
    torch.empty,
    torch.eye,
    torch.rand,
    torch.randn,
)


class _OnTheDevice(TorchFunctionMode):
    """Refuses what would make a tensor on the host, or copy one from there, while a GPU captures."""

    def __torch_function__(self, function, _types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.tensor and isinstance(args[0], int | float) and "device" not in kwargs:
            number = function(*args, **kwargs)  # A kernel takes it as a constant, unless it is moved.
            number.is_on_host = True
            return number
        if function in (torch.Tensor.type_as, torch.Tensor.to) and getattr(args[0], "is_on_host", False):
            raise RuntimeError("a number is copied from the host")
        if function in (torch.tensor, torch.from_numpy) or (
            function in _FACTORIES and "device" not in kwargs
        ):
            raise RuntimeError(f"{function.__name__} makes a tensor on the host")
        return function(*args, **kwargs)


class _Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.before = [], []

    def __torch_dispatch__(self, operation, _types, args=(), kwargs=None):
        kwargs, schema = kwargs or {}, operation._schema
        if schema.name.removeprefix("aten::").startswith(_WAITING):
            raise RuntimeError(f"{schema.name} waits for the device")
        if schema.name.startswith("aten::index") and any(t.dtype == torch.bool for t in _tensors(args[1:2])):
            raise RuntimeError("a boolean index waits for the device")
        given = dict(zip((argument.name for argument in schema.arguments), args, strict=False)) | kwargs
        if operation.is_view or torch.Tag.inplace_view in operation.tags or operation.namespace != "aten":
            return operation(*args, **kwargs)
        written = [given.get(a.name) for a in schema.arguments if a.alias_info and a.alias_info.is_write]
        self.before += [(each.data, each.clone()) for each in _tensors(written)]
        result = operation(*args, **kwargs)
        call = (operation, args, kwargs, [] if written else _tensors(result))
        self.calls.append(tree_map_only(torch.Tensor, lambda each: each.data, call))
        return result


class TapeRecorder:
    captures = replays = 0

    def record(self, run):
        run()
        tape, random = _Tape(), torch.get_rng_state()
        try:
            with tape, _OnTheDevice():
                result = run()
        except RuntimeError as error:
            raise CaptureFailed(str(error)) from error
        finally:  # a capture runs nothing
            torch.set_rng_state(random)
            for tensor, before in reversed(tape.before):
                tensor.data.copy_(before)
        TapeRecorder.captures += 1

        @torch.no_grad()
        def replay():
            TapeRecorder.replays += 1
            for operation, args, kwargs, held in tape.calls:
                for place, new in zip(held, _tensors(operation(*args, **kwargs)), strict=False):
                    place.data.copy_(new)
            return result

        return replay


def as_on_a_gpu(monkeypatch):
    """The kernels whose work depends on shapes alone, and few sizes of batch."""
    monkeypatch.setattr(
        attention,
        "kernel_for",
        lambda _device, precision, _width: attention.spread_out if precision == "fp32" else attention.flash,
    )
    monkeypatch.setattr("shiftsweep.trainables.worker.buffer_embeddings", lambda _: None)
    monkeypatch.setattr("shiftsweep.trainables.worker.quicken_dropout", lambda _: None)
    monkeypatch.setitem(packed._BUCKETS, "cpu", 256)


def install(monkeypatch):
    monkeypatch.setattr(graphs, "recorder_for", lambda _device: TapeRecorder())
    monkeypatch.setattr(TapeRecorder, "captures", 0)
    monkeypatch.setattr(TapeRecorder, "replays", 0)


def _tensors(nested):
    return [each for each in tree_leaves(nested) if isinstance(each, torch.Tensor)]
