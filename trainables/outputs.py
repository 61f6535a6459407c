"""What a completed trial leaves in storage: predictions and weights."""

from pathlib import Path
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq
from transformers import PreTrainedModel

from shiftsweep.infra import fingerprints
from shiftsweep.trainables.job import Job, trial_folder
from shiftsweep.trainables.tokenizers import load_tokenizer

_LONGEST_NAME = 200


def write_predictions(job: Job, split: str, domain: str, predictions: pa.Table) -> None:
    name = f"{trial_folder(job.number, 'predictions')}/{split}/{file_stem(domain)}.parquet"
    with job.storage.committing(name) as path:
        pq.write_table(predictions, path)


def write_model(job: Job, model: PreTrainedModel, original: Path) -> None:
    with job.storage.committing(trial_folder(job.number, "model")) as folder:
        model.save_pretrained(folder)
        load_tokenizer(original).save_pretrained(folder)


def file_stem(domain: str) -> str:
    """A domain's name as part of a file name: it stays in its folder, and no two domains share it."""
    # `~` stands for the usual `%`, which MLflow would decode when it serves the file.
    stem = quote(domain, safe="").replace("~", "%7E").replace("%", "~")
    return stem if len(stem) <= _LONGEST_NAME else f"{stem[:100]}-{fingerprints.of_value(domain)}"
