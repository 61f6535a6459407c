"""Masked language modelling, the task of the `pretrain` stage. It is trained on, and never evaluated.

Tensor names end in their shape: B examples, N tokens, M tokens to predict, H hidden width, V vocabulary.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import torch
from torch.nn import functional
from transformers import AutoModelForMaskedLM, PreTrainedModel
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

from shiftsweep.trainables.examples import Example
from shiftsweep.trainables.masking import Masker
from shiftsweep.trainables.running.runner import Arrays, Forward, Runner, Tensors
from shiftsweep.trainables.settings import TrainingSettings
from shiftsweep.trainables.tasks import pretrained
from shiftsweep.trainables.tasks.base import Criterion, Losses, Task
from shiftsweep.trainables.tokenizers import load_tokenizer

_BUCKET = 32  # M is rounded up to this, so that batches come in few shapes.


class MaskedLm(Task):
    """A masked example's target is the positions to predict, and the tokens that were there."""

    metrics = ()
    model_types = MODEL_FOR_MASKED_LM_MAPPING_NAMES
    output_kind = "per_token"

    def has_trained_head(self, folder: Path) -> bool:
        config = pretrained.config_of(folder)
        if config.model_type not in self.model_types or config.is_encoder_decoder:
            return False
        if load_tokenizer(folder).mask_token_id is None:
            return False
        with torch.random.fork_rng(devices=[]):
            return not pretrained.load_pretrained(AutoModelForMaskedLM, folder, dtype="auto").random_weights

    def load_model(self, folder: Path) -> PreTrainedModel:
        return pretrained.load_pretrained(AutoModelForMaskedLM, folder)

    def masked(self, example: Example, masker: Masker, rng: np.random.Generator) -> Example:
        corrupted, positions = masker.corrupt(example.tokens, rng)
        return Example(corrupted, example.segments, (positions, example.tokens[positions]))

    def arrays(self, runner: Runner, batch: Sequence[Example]) -> Arrays:
        positions, originals, start = [], [], 0
        for example in batch:
            positions.append(start + example.target[0])
            originals.append(example.target[1])
            start += len(example.tokens)
        sizes_B = np.array([len(of_example) for of_example in positions])
        filler = _BUCKET - sizes_B.sum() % _BUCKET
        return runner.lay_out(batch) | {
            "positions": np.pad(np.concatenate(positions), (0, filler)),
            "originals": np.pad(np.concatenate(originals), (0, filler)),
            "owners": np.repeat(np.arange(len(batch) + 1), [*sizes_B, filler]),
            "sizes": sizes_B,
        }

    def criterion(self, runner: Runner, sources: Sequence[str], settings: TrainingSettings) -> Criterion:
        def losses(inputs: Tensors) -> Losses:
            hidden_NH = runner.token_vectors(inputs, lambda **given: runner.model.base_model(**given)[0])
            with runner.autocast():
                logits_MV = _run_head(runner.model, hidden_NH.index_select(0, inputs["positions"]))
            losses_M = functional.cross_entropy(logits_MV.float(), inputs["originals"], reduction="none")
            sizes_B = inputs["sizes"].float().clamp(min=1)
            # The filler's losses are summed into an extra example, which is dropped.
            totals_B = losses_M.new_zeros(len(sizes_B) + 1).index_add(0, inputs["owners"], losses_M)[:-1]
            nothing = sizes_B[:, None][:, :0]
            forward = Forward(nothing, nothing)
            return Losses(
                totals_B / sizes_B.mean(), nothing.long(), forward, lambda: nothing, sizes_B=sizes_B
            )

        return losses

    def examples(self, *_arguments: Any, **_keywords: Any) -> NoReturn:
        raise TypeError("Masked language modelling reads the examples of the sweep's own task.")

    def predict(self, *_arguments: Any, **_keywords: Any) -> NoReturn:
        raise TypeError("Masked language modelling makes no predictions.")


def _run_head(model: PreTrainedModel, hidden_MH: torch.Tensor) -> torch.Tensor:
    """Run any architecture's head on these vectors alone, as the logits of all tokens would cost far more."""

    def substitute(_body: object, _inputs: object, output: Any) -> Any:
        output["last_hidden_state"] = hidden_MH[None]
        return output

    one_token = torch.ones(1, 1, dtype=torch.int64, device=hidden_MH.device)
    with model.base_model.register_forward_hook(substitute):
        logits_MV: torch.Tensor = model(input_ids=one_token).logits[0]
    return logits_MV
