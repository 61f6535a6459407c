"""The adversary's losses. Tensor names end in their shape: B examples, K domains, H features."""

import math
from collections.abc import Callable

import torch

_GRADIENT_PENALTY = 10.0
_ANNEAL_MIDDLE, _ANNEAL_WIDTH = 0.35, 0.1  # Both are shares of the run.


def kl_from_uniform(logits_BK: torch.Tensor) -> torch.Tensor:
    """Return KL(uniform || p), as in Lee, Kim and Park (2019)."""
    return -math.log(logits_BK.shape[1]) - logits_BK.log_softmax(dim=-1).mean()


def wasserstein_from_uniform(logits_BK: torch.Tensor) -> torch.Tensor:
    """Return W1(p, uniform) with a cost of 1 between any two domains, as they have no order."""
    return (logits_BK.softmax(dim=-1) - 1 / logits_BK.shape[1]).abs().sum(dim=-1).mean() / 2


def logit_l2(logits_BK: torch.Tensor) -> torch.Tensor:
    """Return the closed form of a Sinkhorn distance between the logits and copies of (1/K, ..., 1/K)."""
    return (logits_BK - 1 / logits_BK.shape[1]).square().sum(dim=-1).mean()


CONFUSION_LOSSES = {"kl": kl_from_uniform, "wasserstein": wasserstein_from_uniform, "logit_l2": logit_l2}


def focal_loss(
    logits_BK: torch.Tensor, domains_B: torch.Tensor, gamma: float, alphas_K: torch.Tensor
) -> torch.Tensor:
    """Return -alpha (1 - p)^gamma ln p, with no gradient through the factor."""
    log_p_B = logits_BK.log_softmax(dim=-1).gather(1, domains_B[:, None])[:, 0]
    return -(alphas_K[domains_B] * (1 - log_p_B.detach().exp()) ** gamma * log_p_B).mean()


def critic_distance(scores_BK: torch.Tensor, domains_B: torch.Tensor) -> torch.Tensor:
    """Return the mean WDGRL distance (Shen et al. 2018) of each domain in the batch from the rest."""
    inside_BK = (domains_B[:, None] == torch.arange(scores_BK.shape[1], device=domains_B.device)).float()
    inside_K, outside_K = inside_BK.sum(dim=0), (1 - inside_BK).sum(dim=0)
    weights_BK = inside_BK / inside_K.clamp(min=1) - (1 - inside_BK) / outside_K.clamp(min=1)
    comparable_K = (inside_K > 0) & (outside_K > 0)
    return ((weights_BK * scores_BK).sum(dim=0) * comparable_K).sum() / comparable_K.sum().clamp(min=1)


def gradient_penalty(
    critic: Callable[[torch.Tensor], torch.Tensor], features_BH: torch.Tensor, generator: torch.Generator
) -> torch.Tensor:
    """Penalise slopes other than 1, at the features and between them, for one random output at each."""
    count, device = len(features_BH), features_BH.device
    others_BH = features_BH[torch.randperm(count, generator=generator, device=device)]
    between_BH = features_BH.lerp(others_BH, torch.rand(count, 1, generator=generator, device=device))
    points = torch.cat([features_BH, between_BH]).requires_grad_()
    scores = critic(points)
    outputs = torch.randint(scores.shape[1], (2 * count, 1), generator=generator, device=device)
    (gradients,) = torch.autograd.grad(scores.gather(1, outputs).sum(), points, create_graph=True)
    norms: torch.Tensor = gradients.norm(dim=1)
    return _GRADIENT_PENALTY * (norms - 1).square().mean()


def annealing(step: int, steps: int) -> float:
    """Return the factor on lambda, which rises from 0 to 1 around a third of the run."""
    return (math.tanh((step / steps - _ANNEAL_MIDDLE) / _ANNEAL_WIDTH) + 1) / 2
