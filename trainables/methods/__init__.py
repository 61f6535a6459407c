"""The methods, by name."""

import inspect
import traceback
from importlib import import_module
from pathlib import Path

from shiftsweep.infra.errors import InputError, first_line, suggest
from shiftsweep.infra.tracebacks import with_place
from shiftsweep.trainables.methods import plugins
from shiftsweep.trainables.methods.adversarial.method import Adversarial
from shiftsweep.trainables.methods.base import Method
from shiftsweep.trainables.methods.coral import Coral
from shiftsweep.trainables.methods.erm import Erm
from shiftsweep.trainables.methods.group_dro import GroupDro
from shiftsweep.trainables.methods.irm import Irm
from shiftsweep.trainables.methods.topic_cvar.method import TopicCvar
from shiftsweep.trainables.methods.vrex import Vrex

METHODS: dict[str, type[Method]] = {
    method.name: method for method in (Erm, Adversarial, TopicCvar, GroupDro, Coral, Irm, Vrex)
}


def find_method(name: str) -> type[Method]:
    """A built-in method, or a user's own named as `package.module:Class`."""
    if name in METHODS:
        return METHODS[name]
    module, _, attribute = name.partition(":")
    if not attribute:
        raise InputError(
            f"{name} is not a method. {suggest(name, METHODS)} Name your own as package.module:Class."
        )
    try:
        method = getattr(import_module(module), attribute, None)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            raise InputError(
                f"{name} does not import ({first_line(error)}). Install it, or put it beside the sweep file."
            ) from error
        reason = with_place(first_line(error), traceback.format_exc())
        raise InputError(f"{name} does not import: {reason}. Correct the module.") from error
    if method is None:
        raise InputError(f"{name} does not import, as {module} has no {attribute}. Correct the name.")
    is_method = isinstance(method, type) and issubclass(method, Method)
    if not is_method or inspect.isabstract(method) or not hasattr(method, "name"):
        raise InputError(f"{name} must subclass shiftsweep.trainables.Method, with a `name` and a `loss`.")
    return method  # type: ignore[no-any-return]


def current_method(name: str, folder: Path) -> type[Method]:
    """Return a user's own method as its files are now, which is what new workers will import."""
    module = name.partition(":")[0]
    plugins.forget_stale(module, folder)
    try:
        return find_method(name)
    finally:
        plugins.remember(module, folder)
