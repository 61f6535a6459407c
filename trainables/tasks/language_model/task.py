"""The language-model task. Its output layer runs in chunks, so only a few tokens' logits exist at a time.

Tensor names end in their shape: B or P pieces of text, N tokens, R rows, H hidden width, V vocabulary.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from numpy.typing import NDArray
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from transformers import AutoModelForCausalLM, PreTrainedModel, PreTrainedTokenizerBase
from transformers.models.auto import modeling_auto

from shiftsweep.analysis.metrics.builtin import LANGUAGE_MODEL_METRICS
from shiftsweep.infra.errors import InputError
from shiftsweep.infra.models import has_weights
from shiftsweep.trainables.examples import NO_LABEL, Example, Examples, batches_by_length, flatten_encoding
from shiftsweep.trainables.running.runner import Arrays, Forward, Runner, Tensors
from shiftsweep.trainables.settings import TrainingSettings
from shiftsweep.trainables.tasks import pretrained
from shiftsweep.trainables.tasks.base import Criterion, Evaluation, Losses, Task
from shiftsweep.trainables.tasks.pretrained import load_pretrained
from shiftsweep.trainables.tokenizers import load_tokenizer

# These count logits. On a CPU, larger arrays would be paged in afresh at every step.
_CHUNK_ON_CPU, _CHUNK_ON_GPU, _KEPT = 2**20, 2**26, 2**24
_MIN_TOKENS = 256


class Head:
    """Hooks on the output layer split any architecture in two, whatever comes before and after it."""

    def __init__(self, model: PreTrainedModel) -> None:
        self._model = model
        self._layer: Any = model.get_output_embeddings()
        self.vocabulary, self.width = self._layer.weight.shape
        self._gives_logits = self._probe_output_layer()

    def inputs_for(self, **inputs: Any) -> torch.Tensor:
        """Return the input of the output layer, and run that layer on only one token."""
        with self._replacing_input(None) as seen:
            self._model(**inputs)
        return seen[0]

    def per_token(
        self,
        measure: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
        hidden_NH: torch.Tensor,
        targets_N: torch.Tensor,
    ) -> torch.Tensor:
        """Return a value for each token, from a `measure` that takes logits_NV and targets_N."""

        def measure_chunk(hidden_NH: torch.Tensor, targets_N: torch.Tensor) -> torch.Tensor:
            return measure(self._logits(hidden_NH).float(), targets_N)

        size = max(_MIN_TOKENS, (_CHUNK_ON_GPU if hidden_NH.is_cuda else _CHUNK_ON_CPU) // self.vocabulary)
        chunks = list(zip(hidden_NH.split(size), targets_N.split(size), strict=True))
        # The backward pass recomputes the logits of all but the last chunks.
        kept = max(1, _KEPT // (size * self.vocabulary))
        recomputed = [
            checkpoint(measure_chunk, *chunk, use_reentrant=False, preserve_rng_state=False)
            for chunk in chunks[:-kept]
        ]
        return torch.cat([*recomputed, *(measure_chunk(*chunk) for chunk in chunks[-kept:])])

    def _logits(self, hidden_NH: torch.Tensor) -> torch.Tensor:
        if self._gives_logits:
            return self._layer(hidden_NH)  # type: ignore[no-any-return]
        with self._replacing_input(hidden_NH[None]):
            one_token = torch.zeros(1, 1, dtype=torch.int64, device=hidden_NH.device)
            return self._model(input_ids=one_token).logits[0]  # type: ignore[no-any-return]

    @contextmanager
    def _replacing_input(self, hidden_1NH: torch.Tensor | None) -> Iterator[list[torch.Tensor]]:
        seen: list[torch.Tensor] = []

        def replace(_layer: object, inputs: tuple[torch.Tensor]) -> torch.Tensor:
            seen.append(inputs[0])
            return inputs[0][:1, :1] if hidden_1NH is None else hidden_1NH

        with self._layer.register_forward_pre_hook(replace):
            yield seen

    @torch.no_grad()
    def _probe_output_layer(self) -> bool:
        """Return whether the layer's outputs are the logits. Gemma caps them, and Cohere scales them."""
        self._model.eval()
        ids = torch.tensor([[1, 2, 3], [1, 2, 4]], device=self._layer.weight.device)
        inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        logits = self._model(**inputs).logits
        if not torch.allclose(logits[0, :2], logits[1, :2], atol=1e-3):
            raise InputError(
                "The model sees the tokens that it should predict. Name a causal one, such as gpt2."
            )
        return torch.equal(logits, self._layer(self.inputs_for(**inputs)))


class LanguageModel(Task):
    """An example is a piece of a text, whose first token is only read. Its target is the text's bytes."""

    metrics = LANGUAGE_MODEL_METRICS
    model_types = modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    output_kind = "per_token"
    predicts_tokens = True

    def encode(
        self, rows: pa.Table, tokenizer: PreTrainedTokenizerBase, max_length: int
    ) -> dict[str, NDArray[Any]]:
        end = tokenizer.eos_token_id
        start = end if tokenizer.bos_token_id is None else tokenizer.bos_token_id
        plain: dict[str, Any] = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        texts = [[start, *ids, end] for ids in tokenizer(rows["text"].to_pylist(), **plain)["input_ids"]]
        # Pieces share a token, so every token is predicted exactly once.
        pieces, counts = [], []
        for ids in texts:
            starts = range(0, len(ids) - 1, max_length)
            pieces += [ids[first : first + max_length + 1] for first in starts]
            counts.append(len(starts))
        return flatten_encoding({"input_ids": pieces}) | {"pieces": np.array(counts)}

    def examples(
        self, rows: pa.Table, arrays: Mapping[str, NDArray[Any]], split: str, domain: str
    ) -> Examples:
        by_piece = np.repeat(np.arange(len(rows)), arrays["pieces"])
        # The end of a text counts as one byte, as the line's end in a file.
        bytes_R = pc.binary_length(rows["text"]).to_numpy() + 1
        targets_P = np.full(len(by_piece), NO_LABEL) if split == "unlabelled" else bytes_R[by_piece]
        return Examples.of(rows.select(["row_id"]).take(by_piece), arrays, targets_P)

    def check_head(self, folder: Path, untrained: bool) -> list[str]:
        config = pretrained.config_of(folder)
        is_encoder = config.model_type in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
        if config.is_encoder_decoder or (is_encoder and not getattr(config, "is_decoder", False)):
            raise InputError("it is no causal language model. Name a decoder, such as distilbert/distilgpt2.")
        if load_tokenizer(folder).eos_token_id is None:
            raise InputError("its tokeniser has no token that ends a text. Set its `eos_token`.")
        has_head = any(pretrained.has_head(folder, kind) for kind in ("LMHead", "CausalLM", "Generation"))
        if untrained and not (has_weights(folder) and (has_head or config.tie_word_embeddings)):
            raise pretrained.no_head("language-model")
        pretrained.check_weights(AutoModelForCausalLM, folder, untrained)
        return []

    def load_model(self, folder: Path) -> PreTrainedModel:
        model = load_pretrained(AutoModelForCausalLM, folder)
        model.split_head = Head(model)  # type: ignore[assignment]
        return model

    def feature_width(self, model: PreTrainedModel) -> int:
        return int(_head_of(model).width)

    def arrays(self, runner: Runner, batch: Sequence[Example]) -> Arrays:
        sizes_B = np.array([len(example.tokens) - 1 for example in batch])
        filler = runner.slots(int(sizes_B.sum())) - sizes_B.sum()
        return runner.lay_out([Example(example.tokens[:-1], None, None) for example in batch]) | {
            "targets": np.pad(np.concatenate([example.tokens[1:] for example in batch]), (0, filler)),
            "piece_of_token": np.repeat(np.arange(len(batch) + 1), [*sizes_B, filler]),
            "sizes": sizes_B,
        }

    def forward(self, runner: Runner, inputs: Tensors) -> Forward:
        return _run_body(runner, inputs)[0]

    def criterion(self, runner: Runner, sources: Sequence[str], settings: TrainingSettings) -> Criterion:
        def losses(inputs: Tensors) -> Losses:
            forward, hidden_NH = _run_body(runner, inputs)
            totals_B = _totals(runner, inputs, hidden_NH, _token_loss(settings.label_smoothing))
            sizes_B = inputs["sizes"].float()

            def slopes() -> torch.Tensor:
                return totals_B - _totals(runner, inputs, hidden_NH, lambda x_NV, _: pretrained.entropy(x_NV))

            # The mean of these losses is the mean over the batch's tokens.
            return Losses(totals_B / sizes_B.mean(), forward.logits.long(), forward, slopes, sizes_B=sizes_B)

        return losses

    def predict(
        self, runner: Runner, examples: Examples, domain: str, trained_on: Sequence[str], batch_size: int
    ) -> Evaluation:
        totals_P = np.zeros(len(examples))
        for batch in batches_by_length(examples.lengths, batch_size):
            inputs = runner.tensors(self.arrays(runner, [examples[index] for index in batch]))
            hidden_NH = _run_body(runner, inputs)[1]
            totals_P[batch] = _totals(runner, inputs, hidden_NH, _token_loss(0.0)).cpu().numpy()
        firsts_R = examples.first_of_each_row()
        nll_R, tokens_R = np.add.reduceat(totals_P, firsts_R), np.add.reduceat(examples.lengths - 1, firsts_R)
        columns = {"row_id": examples.row_ids[firsts_R], "nll": nll_R, "tokens": tokens_R}
        if examples.targets[0] == NO_LABEL:
            return Evaluation(pa.table(columns), is_labelled=False)
        return Evaluation(pa.table(columns | {"bytes": examples.targets[firsts_R]}), is_labelled=True)


def _head_of(model: Any) -> Head:
    return model.split_head  # type: ignore[no-any-return]


def _sum_by_piece(values: torch.Tensor, inputs: Tensors) -> torch.Tensor:
    """Sum over each piece's tokens. The filler is summed into an extra piece, which is dropped."""
    sums = values.new_zeros(len(inputs["sizes"]) + 1, *values.shape[1:])
    return sums.index_add(0, inputs["piece_of_token"], values)[:-1]


def _run_body(runner: Runner, inputs: Tensors) -> tuple[Forward, torch.Tensor]:
    """Return the features and each token's vector. The logits are empty, as they would not fit in memory."""
    hidden_NH = runner.token_vectors(inputs, _head_of(runner.model).inputs_for)
    features_BH = _sum_by_piece(hidden_NH, inputs) / inputs["sizes"][:, None]
    return Forward(features_BH[:, :0], features_BH), hidden_NH


def _token_loss(smoothing: float) -> Callable[..., torch.Tensor]:
    return partial(functional.cross_entropy, reduction="none", label_smoothing=smoothing)


def _totals(
    runner: Runner, inputs: Tensors, hidden_NH: torch.Tensor, measure: Callable[..., torch.Tensor]
) -> torch.Tensor:
    with runner.autocast():
        values_N = _head_of(runner.model).per_token(measure, hidden_NH, inputs["targets"])
    return _sum_by_piece(values_N, inputs)
