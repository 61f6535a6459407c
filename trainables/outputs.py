"""What a completed trial leaves in storage: predictions and weights."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from safetensors.torch import save_file
from transformers import PreTrainedModel

from shiftsweep.trainables.config import STAMP, TrialConfig, predictions_file, stamp_of, trial_folder
from shiftsweep.trainables.parameters import trainable_state
from shiftsweep.trainables.settings import ADAPTER
from shiftsweep.trainables.tokenizers import load_tokenizer


def write_predictions(job: TrialConfig, split: str, domain: str, predictions: pa.Table) -> None:
    with job.storage.committing(predictions_file(job.number, split, domain)) as path:
        pq.write_table(predictions, path)


def write_model(job: TrialConfig, model: PreTrainedModel, original: Path) -> None:
    with job.storage.committing(trial_folder(job.number, "model")) as folder:
        if job.lora.rank:
            model.config.save_pretrained(folder)
            save_file(
                {name: own.contiguous() for name, own in trainable_state(model).items()}, folder / ADAPTER
            )
        else:
            model.save_pretrained(folder)
        load_tokenizer(original).save_pretrained(folder)
        (folder / STAMP).write_text(json.dumps(stamp_of(folder, job.number, job.storage.token)))
