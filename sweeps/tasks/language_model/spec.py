"""The language-model task as a sweep sees it. Its rows are texts without labels."""

from typing import TYPE_CHECKING

import pyarrow as pa

from shiftsweep.sweeps.tasks.base import TaskSpec

if TYPE_CHECKING:
    from shiftsweep.trainables.tasks.language_model.task import LanguageModel


class LanguageModelSpec(TaskSpec):
    prediction_column = ("nll", pa.float64())
    truncates_texts = False
    pipeline_tag, auto_class = "text-generation", "AutoModelForCausalLM"

    @property
    def task_class(self) -> "type[LanguageModel]":
        from shiftsweep.trainables.tasks.language_model.task import LanguageModel

        return LanguageModel

    def truths(self, rows: pa.Table) -> list[str]:
        """Return the exact texts, whose letter case and spacing are predicted too."""
        return list(rows["text"].to_pylist())
