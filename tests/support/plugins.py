"""Methods of a user's own, which misbehave on request."""

import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import torch

from shiftsweep.trainables import Method, Settings, checkpoints, setting


@dataclass(frozen=True)
class FaultySettings(Settings):
    fault: str = setting("none", "What goes wrong.")
    at: int = setting(1, "The step at which it does.", ge=0)


class Faulty(Method):
    name = "faulty"
    settings_class = FaultySettings

    def loss(self, step):
        cured = Path(__file__).with_name("cured")
        fault = self.settings.fault if step.number == self.settings.at and not cured.exists() else "none"
        if fault == "raise":
            raise ValueError("the method broke")
        if fault == "memory":
            torch.empty(2**50)
        if fault == "hang":
            time.sleep(600)
        if fault == "interrupt":
            os.kill(os.getpid(), signal.SIGINT)
        if fault == "debug":
            breakpoint()
        if fault == "exit":
            raise SystemExit(1)
        if fault == "die_once" and not (died := Path(__file__).with_name("died")).exists():
            died.touch()
            os._exit(1)
        return step.losses_B.mean() * (torch.nan if fault == "diverge" else 1)


class Held(Method):
    """Has a state and draws random numbers. With HOLD_IN set, a worker soon waits there."""

    name = "held"
    steps_in_this_worker = 0

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.register_buffer("running_loss", torch.ones(()))
        checkpoints.save_file = _save_or_hold

    def loss(self, step):
        Held.steps_in_this_worker += 1
        if _holds_in("training"):
            _hold()
        self.running_loss.lerp_(step.losses_B.detach().mean(), 0.1)
        return (step.losses_B * torch.rand(len(step.losses_B))).mean() / self.running_loss


def _holds_in(phase):
    # Two of them are the proof of packing. A checkpoint's thread may be a step behind.
    return os.environ.get("HOLD_IN") == phase and Held.steps_in_this_worker >= 8


def _hold():
    sign = Path(os.environ["HOLD_SIGN"])
    sign.touch()
    while sign.exists():
        time.sleep(0.05)


def _save_or_hold(tensors, path, metadata, save=checkpoints.save_file):
    save(tensors, path, metadata=metadata)
    if _holds_in("checkpoint"):
        os.truncate(path, path.stat().st_size // 2)
        _hold()
        save(tensors, path, metadata=metadata)


@dataclass(frozen=True)
class SlowSettings(Settings):
    pause: float = setting(0.0, "Seconds that each step waits.", ge=0)


class Slow(Method):
    """Has a state and draws random numbers, and leaves time to disturb it."""

    name = "slow"
    settings_class = SlowSettings

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.register_buffer("running_loss", torch.ones(()))

    def loss(self, step):
        time.sleep(self.settings.pause if step.number else 0)
        self.running_loss.lerp_(step.losses_B.detach().mean(), 0.1)
        return (step.losses_B * torch.rand(len(step.losses_B))).mean() / self.running_loss
