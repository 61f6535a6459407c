"""The registry of training methods."""

from pathlib import Path

from shiftsweep.infra.errors import InputError, suggest
from shiftsweep.trainables.methods.adversarial import Adversarial
from shiftsweep.trainables.methods.base import Method
from shiftsweep.trainables.methods.coral import Coral
from shiftsweep.trainables.methods.dfr import Dfr
from shiftsweep.trainables.methods.erm import Erm
from shiftsweep.trainables.methods.group_dro import GroupDro
from shiftsweep.trainables.methods.irm import Irm
from shiftsweep.trainables.methods.jtt import Jtt
from shiftsweep.trainables.methods.self_training import SelfTraining
from shiftsweep.trainables.methods.topic_cvar.method import TopicCvar
from shiftsweep.trainables.methods.vrex import Vrex
from shiftsweep.trainables.plugins import load_plugin

METHODS: dict[str, type[Method]] = {
    method.name: method
    for method in (Erm, Adversarial, TopicCvar, GroupDro, Coral, Irm, Vrex, SelfTraining, Jtt, Dfr)
}


def find_method(name: str, folder: Path | None = None) -> type[Method]:
    """Return a built-in method, or a plug-in. `folder` is as in `load_plugin`."""
    if name in METHODS:
        return METHODS[name]
    if not name.partition(":")[2]:
        raise InputError(
            f"{name} is not a method. {suggest(name, METHODS)} Name your own as package.module:Class."
        )
    method: type[Method] = load_plugin(name, Method, folder, required=["name"])
    return method
