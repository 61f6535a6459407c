"""Domain-adversarial training, in the family of DANN (Ganin et al. 2016).

A discriminator learns to predict each example's domain, and the model learns to prevent that. Tensor names
end in their shape: B examples, K domains or groups of them, H features.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Literal

import torch
from torch import nn

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.names import domains_named, fold
from shiftsweep.trainables.methods.base import Context, Method, Step
from shiftsweep.trainables.settings import Settings, setting

_CRITIC_WIDTH, _CRITIC_STEPS = 100, 5
_GRADIENT_PENALTY = 10.0
_ANNEAL_MIDDLE, _ANNEAL_WIDTH = 0.35, 0.1  # Both are shares of the run.


@dataclass(frozen=True)
class AdversarialSettings(Settings):
    strength: float = setting(0.01, "The weight of the adversarial loss.", ge=0, alias="lambda")
    anneal: bool = setting(False, "Whether lambda rises from 0, around a third of the way through.")
    beta: float = setting(
        1.0, "The share of the feature's coordinates that the discriminator sees.", gt=0, le=1
    )
    loss: Literal["kl", "wasserstein", "logit_l2", "wdgrl"] = setting("kl", "What the model minimises.")
    focal_gamma: float = setting(0.0, "The discriminator's focal exponent; 0 is cross-entropy.", ge=0)
    focal_alpha: float | list[float] | dict[str, float] | None = setting(
        None, "A weight for each domain; or that of the largest source, with 1 - alpha for each other."
    )
    optimizer: Literal["adam", "sgd"] = setting("adam", "The discriminator's own optimiser.")
    learning_rate: float = setting(3e-4, "The discriminator's constant learning rate.", gt=0)
    steps: int | None = setting(
        None, "Discriminator steps on each batch; by default 1, or 5 for wdgrl.", ge=1
    )
    groups: dict[str, list[str]] | None = setting(
        None, "Domains that count as one, under a name for each group."
    )
    unlabelled: list[str] | None = setting(None, "Domains whose unlabelled text the adversary also sees.")


class Adversarial(Method):
    name = "adversarial"
    settings_class = AdversarialSettings
    settings: AdversarialSettings

    def __init__(self, settings: AdversarialSettings, context: Context) -> None:
        super().__init__(settings, context)
        group_of = group_of_each_domain(settings.groups or {}, context)
        names = list(dict.fromkeys(group_of))
        self.group_of_domain = nn.Buffer(torch.tensor([names.index(group) for group in group_of]))
        self.alphas_K = nn.Buffer(torch.tensor(class_weights(settings.focal_alpha, group_of, context)))
        self.seen_K = nn.Buffer(torch.zeros(len(names)))
        self.sums = nn.Buffer(torch.zeros(2))  # It sums correct predictions and the adversarial loss.
        self._width = max(1, math.floor(round(settings.beta * context.feature_width, 6)))
        self._is_critic = settings.loss == "wdgrl"
        hidden = [_CRITIC_WIDTH] if self._is_critic else [context.feature_width] * 2
        self.discriminator = _perceptron([self._width, *hidden, len(names)])
        optimizer = torch.optim.Adam if settings.optimizer == "adam" else torch.optim.SGD
        self.optimizers = [optimizer(self.discriminator.parameters(), lr=settings.learning_rate, fused=True)]

    @property
    def is_capturable(self) -> bool:
        return not (self._is_critic or self.settings.anneal)

    @classmethod
    def unlabelled_domains(cls, settings: AdversarialSettings) -> Sequence[str]:
        return settings.unlabelled or []

    def loss(self, step: Step) -> torch.Tensor:
        features_BH = torch.cat([step.features_BH, step.unlabelled_features_UH])[:, : self._width]
        domains_B = self.group_of_domain[torch.cat([step.groups_B, step.unlabelled_groups_U])]
        predicted_B = self._predict_domains(features_BH.detach())  # It has not yet learnt from this batch.
        self._train_discriminator(features_BH.detach(), domains_B, step)
        logits_BK = self.discriminator(features_BH)
        if self._is_critic:
            adversarial_loss = critic_distance(logits_BK, domains_B)
        else:
            adversarial_loss = CONFUSION_LOSSES[self.settings.loss](logits_BK)
        self.seen_K.index_add_(0, domains_B, torch.ones_like(domains_B, dtype=torch.float32))
        correct = (predicted_B == domains_B).sum()
        self.sums.add_(torch.stack([correct, adversarial_loss.detach() * len(domains_B)]))
        factor = annealing(step.number + 1, self.context.steps) if self.settings.anneal else 1.0
        return step.losses_B.mean() + self.settings.strength * factor * adversarial_loss

    def take_metrics(self) -> dict[str, float]:
        (correct, loss), seen = self.sums.tolist(), self.seen_K.tolist()
        self.sums.zero_()
        self.seen_K.zero_()
        return {
            "discriminator_accuracy": correct / sum(seen),
            "discriminator_chance": max(seen) / sum(seen),
            "adversarial_loss": loss / sum(seen),
        }

    @torch.no_grad()
    def _predict_domains(self, features_BH: torch.Tensor) -> torch.Tensor:
        logits_BK: torch.Tensor = self.discriminator(features_BH)
        # A critic's outputs are each defined only up to a constant.
        return (logits_BK - logits_BK.mean(dim=0) if self._is_critic else logits_BK).argmax(dim=1)

    def _train_discriminator(self, features_BH: torch.Tensor, domains_B: torch.Tensor, step: Step) -> None:
        generator = self.generator(step) if self._is_critic else None
        (optimizer,) = self.optimizers
        for _ in range(self.settings.steps or (_CRITIC_STEPS if self._is_critic else 1)):
            optimizer.zero_grad()  # This also clears the gradients that the model's last step left here.
            logits_BK = self.discriminator(features_BH)
            if generator:
                penalty = gradient_penalty(self.discriminator, features_BH, generator)
                loss = penalty - critic_distance(logits_BK, domains_B)
            else:
                loss = focal_loss(logits_BK, domains_B, self.settings.focal_gamma, self.alphas_K)
            loss.backward()
            optimizer.step()


def _perceptron(widths: Sequence[int]) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def group_of_each_domain(groups: Mapping[str, Sequence[str]], context: Context) -> list[str]:
    """Return the group of each of the context's domains. A domain that is in no group is its own."""
    group_of: dict[str, str] = {}
    for group, names in groups.items():
        for domain in chain.from_iterable(domains_named(name, context.sweep_domains) for name in names):
            if group_of.setdefault(domain, group) != group:
                raise InputError(
                    f"{domain} is in the groups {group_of[domain]} and {group}. Remove it from one."
                )
    seen = {group_of.get(domain, domain) for domain in (*context.drawn_sources, *context.unlabelled)}
    if len(seen) < 2:
        raise InputError(
            f"the adversary needs two domains to tell apart, but a fit has only {listed(seen)}. "
            "Add a source, name a domain under `adversarial.unlabelled`, or split a group."
        )
    return [group_of.get(domain, domain) for domain in context.domains]


def class_weights(
    alpha: float | Sequence[float] | Mapping[str, float] | None, group_of: Sequence[str], context: Context
) -> list[float]:
    """Return the focal weight of each group, in the order of their first domains."""
    groups = list(dict.fromkeys(group_of))
    if isinstance(alpha, Mapping):
        by_name = {fold(name): weight for name, weight in alpha.items()}
        if missing := [group for group in groups if fold(group) not in by_name]:
            raise InputError(
                f"focal_alpha has no weight for {listed(missing)}. Give one to each of {listed(groups)}."
            )
        weights = [by_name[fold(group)] for group in groups]
    elif isinstance(alpha, Sequence):
        if len(weights := list(alpha)) != len(groups):
            raise InputError(f"focal_alpha has {len(alpha)} weights. Give one to each of {listed(groups)}.")
    elif not alpha:  # Published work writes 0 for no weights.
        weights = [1.0] * len(groups)
    else:
        sizes = list(zip(group_of, context.source_sizes, strict=False))
        largest = max(groups, key=lambda group: sum(size for name, size in sizes if name == group))
        weights = [alpha if group == largest else 1 - alpha for group in groups]
    if min(weights) < 0:
        raise InputError(f"focal_alpha is {alpha}, which gives a weight below 0. Use numbers from 0 to 1.")
    return weights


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
