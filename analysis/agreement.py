"""Ranking models without labels, by how far each agrees with the others on the target's text."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

Answers = Sequence[NDArray[np.int64]]  # A model has a code for its answer to each row, for each domain.

_GUARD = 0.1  # Beyond chance, a model's objective may trail the best by this share of it.


def guarded_agreements(
    answers: Mapping[int, Answers], objectives: Mapping[int, float], validation_rows: int
) -> dict[int, float]:
    """Return the agreement of the models that pass the guard. The others have no vote either.

    A model fails if it gives a whole domain a single answer, or if its objective on the sources, for which
    higher is better, clearly trails the best of the rest.
    """
    sound = [model for model, by_domain in answers.items() if not any(map(_is_collapsed, by_domain))]
    least = least_objective(max((objectives[model] for model in sound), default=0.0), validation_rows)
    return agreements({model: answers[model] for model in sound if objectives[model] >= least})


def least_objective(best: float, validation_rows: int) -> float:
    """Return the guard's limit. Two standard errors of an accuracy on n rows are at most 1/√n."""
    return best - abs(best) * (_GUARD + 1 / math.sqrt(max(validation_rows, 1)))


def agreements(answers: Mapping[int, Answers]) -> dict[int, float]:
    """Return the mean share of the other models that give a model's answer. Every domain counts the same."""
    if len(answers) < 2:
        return dict.fromkeys(answers, 1.0)
    by_domain = []
    for of_domain in zip(*answers.values(), strict=True):
        answers_MN = np.stack(of_domain)
        # Each answer to each row gets a number of its own, so that one count serves all rows.
        numbered_MN = answers_MN * answers_MN.shape[1] + np.arange(answers_MN.shape[1])
        _, index_MN, votes = np.unique(numbered_MN, return_inverse=True, return_counts=True)
        by_domain.append((votes[index_MN] - 1).mean(axis=1) / (len(answers) - 1))
    return dict(zip(answers, np.mean(by_domain, axis=0).tolist(), strict=True))


def _is_collapsed(answers_N: NDArray[np.int64]) -> bool:
    return len(answers_N) > 1 and bool((answers_N == answers_N[0]).all())
