"""The factor that `class_weights` puts on each example's loss. Array names end in their shape: C classes."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from shiftsweep.infra.names import class_key
from shiftsweep.trainables.examples import NO_LABEL, Examples
from shiftsweep.trainables.tasks.base import Task


def example_weights(
    class_weights: str | Mapping[str, float],
    task: Task,
    domains: Sequence[str],
    training: Mapping[str, Examples],
    draws: Sequence[int],
) -> list[NDArray[np.float32]]:
    """Return the weights of each source's examples.

    They average 1 over the examples that an epoch draws, so that the loss keeps its usual scale. An example
    of a merged class counts in equal parts for that class's members. A weight may be given to a class
    that any of `domains` merges.
    """
    members = [class_members(task.class_names(source)) for source in training]
    drawn_C = np.zeros(len(members[0]))
    for examples, members_CC, count in zip(training.values(), members, draws, strict=True):
        if count:
            labelled = examples.targets[examples.targets != NO_LABEL]
            drawn_C += np.bincount(labelled, minlength=len(drawn_C)) @ members_CC * count / len(examples)

    if isinstance(class_weights, str):
        # Classes that no source tells apart are one class to the model.
        is_same_CC = np.all(
            [members_CC > 0 for members_CC, count in zip(members, draws, strict=True) if count], axis=0
        )
        learnt_C = is_same_CC @ drawn_C
        weights_C = np.divide(1, learnt_C, out=np.zeros_like(learnt_C), where=learnt_C > 0)
    else:
        given = {class_key(name): weight for name, weight in class_weights.items()}
        weights_C = np.ones(len(drawn_C))
        for domain in (*domains, ""):  # No domain has an empty name, so the classes' own names come last.
            for index, name in enumerate(task.class_names(domain)):
                if domain == "" or name not in task.class_names(""):
                    weights_C[index] = given.get(class_key(name), weights_C[index])
    if drawn_C.any():
        weights_C /= np.average(weights_C, weights=drawn_C)

    weights = []
    for examples, members_CC in zip(training.values(), members, strict=True):
        of_label = (members_CC @ weights_C)[examples.targets]
        weights.append(np.where(examples.targets == NO_LABEL, 1, of_label).astype(np.float32))
    return weights


def class_members(names: Sequence[str]) -> NDArray[np.float64]:
    """Return a row for each label, which spreads 1 over the classes that the label stands for."""
    is_same_CC = np.array(names)[:, None] == np.array(names)
    return np.asarray(is_same_CC / is_same_CC.sum(axis=1, keepdims=True))
