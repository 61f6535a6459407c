"""The greedy soup (Wortsman et al. 2022)."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import torch

Weights = Mapping[str, torch.Tensor]


class Tried(NamedTuple):
    cost: float  # This is the cost of the soup with the ingredient.
    is_taken: bool


def greedy_soup(
    ingredients: Iterable[Weights], cost_of: Callable[[Weights], float]
) -> tuple[Weights, list[Tried]]:
    """Average the ingredients, which come best first. Each joins the mean unless that raises the cost."""
    remaining = iter(ingredients)
    soup = next(remaining)
    taken = [Tried(cost_of(soup), True)]
    tried = list(taken)
    for weights in remaining:
        mean = {
            name: tensor.lerp(weights[name], 1 / (len(taken) + 1)) if tensor.is_floating_point() else tensor
            for name, tensor in soup.items()
        }
        cost = cost_of(mean)
        tried.append(Tried(cost, cost <= taken[-1].cost))
        if tried[-1].is_taken:
            soup = mean
            taken.append(tried[-1])
    return soup, tried
