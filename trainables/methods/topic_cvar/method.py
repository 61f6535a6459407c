"""The topic CVaR method.

Tensor names end in their shape: B examples of a batch, N of the training data, T of its originals, K topics.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from numpy.typing import NDArray

from shiftsweep.infra.cache import cached_arrays
from shiftsweep.infra.errors import InputError
from shiftsweep.infra.fingerprints import of_arrays, of_code
from shiftsweep.trainables.config import Group
from shiftsweep.trainables.methods import topic_cvar
from shiftsweep.trainables.methods.base import Context, Method, Step
from shiftsweep.trainables.methods.groups import TrainingData, group_losses, group_metrics
from shiftsweep.trainables.methods.topic_cvar import topics
from shiftsweep.trainables.methods.topic_cvar.topics import cross_fitted_losses
from shiftsweep.trainables.settings import Settings, UnusedWhen, setting

_TOP_WORDS = 8
_CANDIDATE_TOKENS = 60


@dataclass(frozen=True)
class TopicCvarSettings(Settings):
    alpha: float = setting(0.2, "The share of the data, worst topics first, that is trained on.", gt=0, le=1)
    topic_model: Literal["unigrams", "lda", "domains", "none"] = setting(
        "unigrams", "A mixture of unigrams, LDA, the true domains, or each example by itself."
    )
    topics: int = setting(10, "How many topics to look for.", ge=1, le=1000)
    baseline: Literal["auto", "bigram", "none"] = setting(
        "auto", "What a topic's loss is held against. `auto` is `bigram` for a language model."
    )
    unit: Literal["sentence", "token"] = setting("sentence", "What a language model's losses are ranked per.")
    smoothing: float = setting(
        0.99, "The share of the weights that a step keeps; 0 is as published.", ge=0, lt=1
    )
    floor: float = setting(0.1, "The least weight.", ge=0, le=1)
    history_rate: float = setting(0.1, "A batch's share in a topic's loss; 0 averages them all.", ge=0, le=1)

    unused_when: ClassVar[UnusedWhen] = {
        "topics": {"topic_model": ["domains", "none"]},
        "baseline": {"topic_model": ["none"]},
        "smoothing": {"topic_model": ["none"]},
        "history_rate": {"topic_model": ["none"]},
    }


class TopicCvar(Method):
    name = "topic_cvar"
    settings_class = TopicCvarSettings
    settings: TopicCvarSettings
    is_capturable = True

    def __init__(self, settings: TopicCvarSettings, context: Context) -> None:
        super().__init__(settings, context)
        if settings.baseline == "bigram" and not context.predicts_tokens:
            raise InputError("a bigram baseline is for language models. Use `auto` or `none`.")

    def prepare(self, data: TrainingData) -> None:
        settings = self.settings
        if settings.topic_model == "none":
            return
        # An augmented copy takes its original's topic and baseline, so that it cannot leak across folds.
        topics_T = self._assign_topics(data)
        topics_N = topics_T[data.origins_N]
        shares_K = np.bincount(topics_N, data.shares_N)
        baselines_K: NDArray[Any] = np.zeros(len(shares_K))
        has_baseline = self.context.predicts_tokens and settings.baseline != "none"
        if has_baseline:
            sizes_N = data.texts.lengths[data.origins_N] - 1 if settings.unit == "token" else 1
            losses_N = _bigram_losses(data, topics_T)[data.origins_N]
            totals_K = np.bincount(topics_N, data.shares_N * losses_N)
            baselines_K = totals_K / np.bincount(topics_N, data.shares_N * sizes_N)
        # The topics are checkpointed, since another machine's rounding could assign them differently.
        self.topics_N = torch.nn.Buffer(torch.tensor(topics_N, dtype=torch.int32))
        self.online = OnlineWeights(torch.tensor(shares_K), torch.tensor(baselines_K), settings)
        self.groups = self._describe_topics(data, topics_T, baselines_K.tolist() if has_baseline else None)

    def loss(self, step: Step) -> torch.Tensor:
        settings = self.settings
        totals_B = step.totals_B.detach()
        sizes_B = step.sizes_B if settings.unit == "token" else torch.ones_like(totals_B)
        if settings.topic_model == "none":
            shares_B = torch.full_like(totals_B, 1 / len(totals_B), dtype=torch.float64)
            weights_B = best_response(totals_B / sizes_B, shares_B, settings.alpha).clamp(min=settings.floor)
        else:
            topics_B = self.topics_N[step.examples_B].long()
            self.online.update(*group_losses(totals_B, sizes_B, topics_B, len(self.online.weights_K)))
            weights_B = self.online.weights_K[topics_B]
        return (weights_B.float() * step.losses_B).mean()

    def take_metrics(self) -> dict[str, float]:
        if not self.groups:
            return {}
        online = self.online
        return group_metrics(self.groups, online.history_K, online.weights_K, online.batches_K > 0)

    def _assign_topics(self, data: TrainingData) -> NDArray[np.int64]:
        kind, count = self.settings.topic_model, min(self.settings.topics, len(data.texts))
        if kind == "domains":
            return data.sources_N[np.unique(data.origins_N, return_index=True)[1]]
        fit = topics.latent_dirichlet if kind == "lda" else topics.mixture_of_unigrams
        key = [data.fingerprint, kind, count, of_code(topic_cvar)]
        return cached_arrays("topics", key, lambda: {"topics": fit(data.texts, count)})["topics"]

    def _describe_topics(
        self, data: TrainingData, topics_T: NDArray[np.int64], baselines_K: Sequence[float] | None
    ) -> list[Group]:
        groups = []
        for topic, tokens in enumerate(topics.distinctive_tokens(data.texts, topics_T, _CANDIDATE_TOKENS)):
            name = data.sources[topic] if self.settings.topic_model == "domains" else f"topic_{topic}"
            group = data.describe_group(name, topics_T[data.origins_N] == topic)
            group["words"] = data.words(tokens)[:_TOP_WORDS]
            group["baseline"] = baselines_K[topic] if baselines_K else None
            groups.append(group)
        return groups


def _bigram_losses(data: TrainingData, topics_T: NDArray[np.int64]) -> NDArray[np.float64]:
    texts, vocabulary = data.texts, len(data.tokenizer)
    key = [data.fingerprint, of_arrays(topics_T), vocabulary, of_code(topic_cvar)]
    compute = partial(cross_fitted_losses, texts, topics_T, vocabulary)
    return cached_arrays("baselines", key, lambda: {"losses": compute()})["losses"]


def best_response(losses_K: torch.Tensor, shares_K: torch.Tensor, alpha: float) -> torch.Tensor:
    """Return q/p for the distribution q <= p/alpha with the highest loss. Ties go to the earlier topic."""
    order_K = losses_K.argsort(descending=True, stable=True)
    ranked_K = shares_K[order_K]
    room_K = alpha - (ranked_K.cumsum(dim=0) - ranked_K)
    weights_K = (room_K / ranked_K).nan_to_num(0).clamp(0, 1) / alpha
    return torch.empty_like(weights_K).scatter(0, order_K, weights_K)


class OnlineWeights(torch.nn.Module):
    """The moving average of the best response to each topic's recent losses."""

    def __init__(
        self, shares_K: torch.Tensor, baselines_K: torch.Tensor, settings: TopicCvarSettings
    ) -> None:
        super().__init__()
        self._settings = settings
        self.shares_K = torch.nn.Buffer(shares_K.double())
        self.baselines_K = torch.nn.Buffer(baselines_K.double())
        self.history_K = torch.nn.Buffer(torch.zeros_like(self.shares_K))
        self.batches_K = torch.nn.Buffer(torch.zeros_like(self.shares_K))  # It counts batches with the topic.
        self.weights_K = torch.nn.Buffer(torch.ones_like(self.shares_K))

    def update(self, losses_K: torch.Tensor, present_K: torch.Tensor) -> None:
        settings, rate = self._settings, self._settings.history_rate
        self.batches_K.add_(present_K)
        # A history starts at its first value. Without a rate it is the mean of them all.
        mean_rate_K = 1 / self.batches_K.clamp(min=1)
        rate_K = mean_rate_K.where(self.batches_K <= 1, rate) if rate else mean_rate_K
        self.history_K.lerp_(losses_K.double(), rate_K * present_K)

        # A topic waits at weight 1 until it is seen, so that a rare one does not hold up the others.
        seen_K = self.batches_K > 0
        shares_K = self.shares_K * seen_K
        excess_K = self.history_K - self.baselines_K
        response_K = best_response(excess_K, shares_K / shares_K.sum(), settings.alpha)
        self.weights_K.lerp_(response_K.clamp(min=settings.floor).where(seen_K, 1), 1 - settings.smoothing)
