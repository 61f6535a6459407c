"""`class_shares`: correcting a trained classifier for its target's class shares, in the bias of its head.

Array names end in their shape: N validation rows, U unlabelled rows of the target, C classes.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from transformers import PreTrainedModel

from shiftsweep.analysis.metrics.forecasts import Floats
from shiftsweep.infra.errors import InputError, listed, suggest
from shiftsweep.infra.names import class_key
from shiftsweep.trainables.examples import Examples
from shiftsweep.trainables.running.runner import Forward
from shiftsweep.trainables.settings import SHARE_ROUNDING
from shiftsweep.trainables.tasks.pretrained import output_layer


def require_classes(names: Collection[str], classes: Sequence[str]) -> None:
    """Raise an `InputError` unless each of a setting's keys names another class."""
    for name in names:
        if class_key(name) not in map(class_key, classes):
            raise InputError(f"{name} is not a class. {suggest(name, classes)}")
    if len(set(map(class_key, names))) < len(names):
        raise InputError(f"two of {listed(names)} are the same class. Remove one.")


def known_shares(given: Mapping[str, float], classes: Sequence[str]) -> Floats:
    """Return a share for each class. If one class is left out, it gets the rest."""
    require_classes(given, classes)
    by_key = {class_key(name): share for name, share in given.items()}
    shares_C = np.array([by_key.get(class_key(name), 0.0) for name in classes])
    missing = [name for name, share in zip(classes, shares_C, strict=True) if not share]
    total = shares_C.sum()
    if len(missing) > 1:
        raise InputError(f"{listed(missing)} have no share. Give one to every class, or to all but one.")
    if missing and total >= 1:
        raise InputError(
            f"the shares add up to {total:g}, which leaves nothing for {missing[0]}. Lower them."
        )
    if not missing and abs(total - 1) > SHARE_ROUNDING:
        raise InputError(f"the shares add up to {total:g}, not 1. Correct them.")
    shares_C[shares_C == 0] = 1 - total
    return np.asarray(shares_C / shares_C.sum())


class ShareCorrection:
    """Changes the model's head as it is constructed."""

    def __init__(
        self,
        class_shares: str | Mapping[str, float],
        classes: Sequence[str],
        model: PreTrainedModel,
        predict: Callable[[Examples], Forward],
        validation: Sequence[Examples],
        target: Sequence[Examples],
    ) -> None:
        from shiftsweep.analysis.label_shift import SourceCalibration  # Only this needs SciPy.

        def logits_of(parts: Sequence[Examples]) -> Floats:
            return np.concatenate([predict(examples).logits.double().numpy() for examples in parts])

        labels_N = np.concatenate([examples.targets for examples in validation])
        calibration = SourceCalibration.fit(logits_of(validation), labels_N)
        logits_UC = logits_of(target) if target else None
        self.notices = []
        if isinstance(class_shares, str):
            assert logits_UC is not None
            shares_C = calibration.estimate_shares(logits_UC)
            estimates = [f"{name} {share:.0%}" for name, share in zip(classes, shares_C, strict=True)]
            self.notices.append(f"The target's class shares were estimated as {listed(estimates)}.")
        else:
            shares_C = known_shares(class_shares, classes)
        self._bias = output_layer(model)[1].bias.data
        self._uncorrected = self._bias.clone()
        self._bias += torch.from_numpy(calibration.bias_for(shares_C, logits_UC)).to(self._bias)

    @contextmanager
    def undone(self) -> Iterator[None]:
        corrected = self._bias.clone()
        self._bias.copy_(self._uncorrected)
        try:
            yield
        finally:
            self._bias.copy_(corrected)
