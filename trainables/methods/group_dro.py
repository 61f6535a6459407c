"""Group DRO (Sagawa et al. 2020): weight flows to the groups with the highest loss.

Tensor names end in their shape: B examples of a batch, N of the training data, G groups.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from shiftsweep.infra.errors import InputError
from shiftsweep.trainables.methods.base import Context, Method, Step
from shiftsweep.trainables.methods.groups import TrainingData, group_losses, group_metrics
from shiftsweep.trainables.settings import Settings, setting


@dataclass(frozen=True)
class GroupDroSettings(Settings):
    step_size: float = setting(0.01, "How fast weight flows; 0 keeps the groups equal.", ge=0)
    by: Literal["domain", "domain_class"] = setting(
        "domain", "A group is a domain, or one class of a domain."
    )
    adjustment: float = setting(0.0, "C/sqrt(n) is added to the loss of a group of n examples.", ge=0)


class GroupDro(Method):
    name = "group_dro"
    settings_class = GroupDroSettings
    settings: GroupDroSettings
    is_capturable = True

    def __init__(self, settings: GroupDroSettings, context: Context) -> None:
        super().__init__(settings, context)
        if settings.by == "domain_class" and not context.classes:
            raise InputError("only classification has classes to group by. Use `by: domain`.")
        if settings.by == "domain" and len(context.drawn_sources) < 2:
            alternative = ", or use `by: domain_class`" if context.classes else ""
            raise InputError(f"group DRO needs two sources in each fit. Add one{alternative}.")

    def prepare(self, data: TrainingData) -> None:
        classes = self.context.classes if self.settings.by == "domain_class" else {}
        width = max(map(len, classes.values()), default=1)
        keys_N = data.sources_N * width + (data.texts.targets[data.origins_N] if classes else 0)
        keys_G, groups_N, sizes_G = np.unique(keys_N, return_inverse=True, return_counts=True)
        for key in keys_G:
            source = data.sources[key // width]
            name = f"{source}/{classes[source][key % width]}" if classes else source
            self.groups.append(data.describe_group(name, keys_N == key))
        sizes_N = data.tokens_N if self.context.predicts_tokens else 1
        plain_G = np.bincount(groups_N, data.shares_N * sizes_N)
        # Weights are reported relative to those that plain training gives the groups.
        self.plain_q_G = torch.nn.Buffer(torch.tensor(plain_G / plain_G.sum()))
        self.groups_N = torch.nn.Buffer(torch.tensor(groups_N), persistent=False)
        self.margins_G = torch.nn.Buffer(self.settings.adjustment / torch.tensor(sizes_G).sqrt())
        self.log_q_G = torch.nn.Buffer(torch.zeros(len(keys_G), dtype=torch.float64))
        self.latest_G = torch.nn.Buffer(torch.zeros(len(keys_G)))
        self.seen_G = torch.nn.Buffer(torch.zeros(len(keys_G), dtype=torch.bool))

    def loss(self, step: Step) -> torch.Tensor:
        groups_B = self.groups_N[step.examples_B]
        losses_G, present_G = group_losses(step.totals_B, step.sizes_B, groups_B, len(self.groups))
        # An absent group keeps its latest loss. Taken as 0, it would drain the weight from the rare groups.
        fallback_G = self.latest_G.where(self.seen_G, step.losses_B.detach().mean())
        self.latest_G.copy_(losses_G.detach().where(present_G, fallback_G))
        self.seen_G.logical_or_(present_G)
        self.log_q_G.add_(self.settings.step_size * (self.latest_G + self.margins_G))
        return self.log_q_G.softmax(dim=0).float() @ losses_G

    def take_metrics(self) -> dict[str, float]:
        weights_G = self.log_q_G.softmax(dim=0) / self.plain_q_G
        return group_metrics(self.groups, self.latest_G, weights_G, self.seen_G)
