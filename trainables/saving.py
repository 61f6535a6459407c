"""Writing a finished trial's predictions and weights to its storage."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from safetensors.torch import save_file
from transformers import PreTrainedModel

from shiftsweep.trainables.config import STAMP, TrialConfig, predictions_file, stamp_of, trial_folder
from shiftsweep.trainables.parameters import trainable_state
from shiftsweep.trainables.settings import ADAPTER
from shiftsweep.trainables.tokenizers import save_tokenizer


def write_predictions(config: TrialConfig, split: str, domain: str, predictions: pa.Table) -> None:
    with config.storage.commit(predictions_file(config.number, split, domain)) as path:
        pq.write_table(predictions, path)


def write_model(config: TrialConfig, model: PreTrainedModel, pretrained_folder: Path) -> None:
    with config.storage.commit(trial_folder(config.number, "model")) as folder:
        if config.lora.rank:
            model.config.save_pretrained(folder)
            save_file(
                {name: tensor.contiguous() for name, tensor in trainable_state(model).items()},
                folder / ADAPTER,
            )
        else:
            model.save_pretrained(folder)
        save_tokenizer(pretrained_folder, folder)
        (folder / STAMP).write_text(json.dumps(stamp_of(folder, config.number, config.storage.token)))
