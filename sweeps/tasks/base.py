"""The interface of a task outside its trials. `trainables.Task` is the half that runs in a trial."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shiftsweep.analysis.metrics.base import Metric
from shiftsweep.infra.tables import Table
from shiftsweep.sweeps.data.corpus import TEXT_COLUMNS, Corpus, Part
from shiftsweep.sweeps.data.reading import Reader, Reading
from shiftsweep.trainables.plugins import load_plugin
from shiftsweep.trainables.tasks.classes import Classes

if TYPE_CHECKING:
    from shiftsweep.trainables.tasks.base import Task


class TaskSpec(Reader, ABC):
    """What the sweep file's `task` names. It reads the data, creates the `Task` and describes an export.

    Attributes:
        text_columns: The columns that together are a row's text, for comparing domains.
        passage_column: Rows that share this column's value are resampled together for a verdict.
        prediction_column: The name and type of the main column of the predictions.
        predicts_classes: Whether the predictions have `label`, and `prob_<class>` for the sweep's classes.
        truncates_texts: Whether the model reads only the first `max_length` tokens of a text.
        pipeline_tag: The task's name on the Hugging Face Hub, for the model card.
        auto_class: The class in Transformers that loads an export. A file `usage.txt` beside a built-in
            task's module gives the model card its example.
        config_keys: The keys of the model's configuration that a trial sets. They are kept with its weights.
        changes_exports: Whether an export needs `Task.prepare_export`.
        sample_metrics: The metrics that `estimate` takes from a random sample's `sample_labels`.
        sample_advice: What to write in a sample's column `label`. The classes follow it.
    """

    text_columns: ClassVar[Sequence[str]] = TEXT_COLUMNS
    passage_column: ClassVar[str | None] = None
    prediction_column: ClassVar[tuple[str, pa.DataType]] = ("prediction", pa.string())
    predicts_classes: ClassVar[bool] = False
    truncates_texts: ClassVar[bool] = True
    pipeline_tag: ClassVar[str] = "text-classification"
    auto_class: ClassVar[str] = "AutoModelForSequenceClassification"
    config_keys: ClassVar[Sequence[str]] = ()
    changes_exports: ClassVar[bool] = False
    sample_metrics: ClassVar[Sequence[Metric]] = ()
    sample_advice: ClassVar[str] = "one of"

    @property
    @abstractmethod
    def task_class(self) -> "type[Task]":
        """The half that runs in a trial. The built-in tasks import it late, because it imports torch."""

    def checked_task_class(self) -> "type[Task]":
        """Return `task_class`, or raise an `InputError` with its file and line if it is incomplete."""
        from shiftsweep.trainables.tasks.base import Task

        name = f"{self.task_class.__module__}:{self.task_class.__qualname__}"
        checked: type[Task] = load_plugin(name, Task, required=["metrics", "model_types"])
        return checked

    def suits(self, reading: Reading) -> bool:
        """Return whether a file whose columns were found has this task's kind of labels."""
        return self.label_role in self.roles

    def sample_labels(
        self, table: Table, rows: Sequence[Mapping[str, Any]], classes: Sequence[str]
    ) -> list[Any]:
        """Read the column `label` of a sample of these rows, as predictions hold it. A blank gives None."""
        raise NotImplementedError

    def complete_test(self, test: Corpus, earlier: Corpus) -> Corpus:
        """Add to a test split that `evaluate` has read alone what its domain's earlier splits tell."""
        return test

    def create_task(self, corpus: Corpus) -> "Task":
        """Return the `Task`, with whatever it needs to know of the data, such as the classes."""
        return self.task_class()

    def export_settings(self, parts: Iterable[Part]) -> dict[str, Any]:
        """Return the JSON values that an export must keep of the data that its model has learnt from."""
        return {}

    def exported_task(self, classes: Classes, settings: Mapping[str, Any]) -> "Task":
        """Return the `Task` of an export. `settings` includes what `export_settings` has returned."""
        return self.create_task(Corpus([], classes, []))

    def prediction_schema(self, classes: Sequence[str]) -> pa.Schema:
        """Return the main columns of the predictions."""
        probabilities = [(f"prob_{name}", pa.float64()) for name in classes]
        return pa.schema([("row_id", pa.int64()), self.prediction_column, *probabilities])

    def truths(self, rows: pa.Table) -> Sequence[Hashable]:
        """Return what each row is scored against. `compare` pairs only rows that agree in this."""
        names = [name for name in rows.column_names if name not in ("row_id", *TEXT_COLUMNS)]
        columns = [rows[name].to_pylist() for name in sorted(names)]
        return [repr([column[index] for column in columns]) for index in range(len(rows))]

    def clusters(self, rows: pa.Table) -> NDArray[np.int64]:
        """Return the same number for the rows on one passage, and a number of its own for any other row."""
        passages = rows[self.passage_column].to_pylist() if self.passage_column else [""] * len(rows)
        clusters = np.arange(len(rows))
        first_row: dict[str, int] = {}
        for index, passage in enumerate(passages):
            if passage.strip():
                clusters[index] = first_row.setdefault(passage, index)
        return clusters
