"""Names end in their shape: B examples of a batch, N of the training data, T of its originals, K topics."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from numpy.typing import NDArray

from shiftsweep.infra.cache import Arrays, cached_arrays
from shiftsweep.infra.errors import InputError
from shiftsweep.infra.fingerprints import of_arrays, of_code
from shiftsweep.trainables.config import Group
from shiftsweep.trainables.methods import topic_cvar
from shiftsweep.trainables.methods.base import Context, Method, Step
from shiftsweep.trainables.methods.groups import TrainingData, group_losses, group_metrics
from shiftsweep.trainables.methods.topic_cvar import topics
from shiftsweep.trainables.methods.topic_cvar.baseline import cross_fitted_losses
from shiftsweep.trainables.methods.topic_cvar.weights import OnlineWeights, best_response
from shiftsweep.trainables.settings import Settings, UnusedWhen, setting

_TOP_WORDS = 8
_TOKENS_TO_CHOOSE_FROM = 60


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
        **{name: {"topic_model": ["none"]} for name in ("baseline", "smoothing", "history_rate")},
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
        # A copy has the topic and baseline of its original, which it would otherwise give away.
        topics_T = self._topics(data)
        topics_N = topics_T[data.origins_N]
        shares_K = np.bincount(topics_N, data.shares_N)
        baselines_K: NDArray[Any] = np.zeros(len(shares_K))
        has_baseline = self.context.predicts_tokens and settings.baseline != "none"
        if has_baseline:
            sizes_N = data.texts.lengths[data.origins_N] - 1 if settings.unit == "token" else 1
            baselines_K = np.bincount(
                topics_N, data.shares_N * _bigram_losses(data, topics_T)[data.origins_N]
            )
            baselines_K = baselines_K / np.bincount(topics_N, data.shares_N * sizes_N)
        # In the checkpoint too, since another machine's rounding could move a text to another topic.
        self.topics_N = torch.nn.Buffer(torch.tensor(topics_N, dtype=torch.int32))
        self.online = OnlineWeights(
            torch.tensor(shares_K),
            torch.tensor(baselines_K),
            alpha=settings.alpha,
            floor=settings.floor,
            history_rate=settings.history_rate,
            smoothing=settings.smoothing,
        )
        self.groups = self._described(data, topics_T, baselines_K.tolist() if has_baseline else None)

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
        return group_metrics(
            self.groups, self.online.history_K, self.online.weights_K, self.online.batches_K > 0
        )

    def _topics(self, data: TrainingData) -> NDArray[np.int64]:
        kind, count = self.settings.topic_model, min(self.settings.topics, len(data.texts))
        if kind == "domains":
            return data.sources_N[np.unique(data.origins_N, return_index=True)[1]]
        fit = topics.latent_dirichlet if kind == "lda" else topics.mixture_of_unigrams
        key = [data.fingerprint, kind, count, of_code(topic_cvar)]
        return cached_arrays("topics", key, lambda: {"topics": fit(data.texts, count)})["topics"]

    def _described(
        self, data: TrainingData, topics_T: NDArray[np.int64], baselines_K: Sequence[float] | None
    ) -> list[Group]:
        groups = []
        for topic, tokens in enumerate(topics.telling_tokens(data.texts, topics_T, _TOKENS_TO_CHOOSE_FROM)):
            name = data.sources[topic] if self.settings.topic_model == "domains" else f"topic_{topic}"
            group = data.group(name, topics_T[data.origins_N] == topic)
            group["words"] = data.words(tokens)[:_TOP_WORDS]
            group["baseline"] = baselines_K[topic] if baselines_K else None
            groups.append(group)
        return groups


def _bigram_losses(data: TrainingData, topics_T: NDArray[np.int64]) -> NDArray[np.float64]:
    def make() -> Arrays:
        return {"losses": cross_fitted_losses(data.texts, topics_T, data.vocabulary)}

    key = [data.fingerprint, of_arrays(topics_T), data.vocabulary, of_code(topic_cvar)]
    return cached_arrays("baselines", key, make)["losses"]
