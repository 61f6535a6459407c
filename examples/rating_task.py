"""Predicting a review's rating as a number, as a plug-in task."""

import math

import numpy as np
import pyarrow as pa
from transformers import AutoModelForSequenceClassification
from transformers.models.auto.modeling_auto import MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES

from shiftsweep import InputError, Metric, Row, TaskSpec
from shiftsweep.trainables import Evaluation, Examples, Losses, Task, load_pretrained


class Rmse(Metric):
    name = "rmse"
    direction = "minimize"

    def compute(self, predictions, rows):
        return np.sqrt(rows.mean((predictions["prediction"] - predictions["rating"]) ** 2))


class RatingTask(Task):
    """The half that runs in a trial."""

    metrics = (Rmse(),)
    model_types = MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES

    def examples(self, rows, arrays, split, domain):
        ratings = np.full(len(rows), np.nan) if split == "unlabelled" else rows["rating"].to_numpy()
        return Examples.of(rows, arrays, ratings)

    def load_model(self, folder):
        return load_pretrained(AutoModelForSequenceClassification, folder, num_labels=1)

    def criterion(self, runner, sources, settings):
        def losses(inputs):
            forward, ratings = runner.forward(inputs), inputs["labels"]
            predicted = forward.logits[:, 0]
            errors = predicted - ratings
            return Losses(errors.square(), ratings, forward, slopes=lambda: 2 * errors * predicted)

        return losses

    def predict(self, runner, examples, domain, trained_on, batch_size):
        predicted = self.logits(runner, examples, batch_size)[:, 0].numpy()
        columns = {"row_id": examples.row_ids, "prediction": predicted}
        if np.isnan(examples.targets).all():
            return Evaluation(pa.table(columns), is_labelled=False)
        return Evaluation(pa.table(columns | {"rating": examples.targets}), is_labelled=True)


class Rating(TaskSpec):
    """The half that reads the data. The sweep file names this class."""

    task_class = RatingTask
    roles = ("text", "rating")
    label_role = "rating"
    prediction_column = ("prediction", pa.float64())

    def choose_columns(self, picker, labelled):
        super().choose_columns(picker, labelled)
        if labelled:
            picker.require("rating", ["rating", "stars"])

    def rows(self, reading, notices):
        ratings = reading.table.numbers(reading.columns["rating"]) if reading.is_labelled else None
        for index, text in enumerate(reading.cells("text")):
            if not text.strip():
                yield index, "without text"
            elif ratings is None:
                yield index, Row(index, (text,), label=None)
            elif math.isnan(ratings[index]):
                yield index, "without a rating"
            elif math.isinf(ratings[index]):
                raise InputError(f"{reading.table.place(index)}: the rating is infinite. Correct it.")
            else:
                yield index, Row(index, (text,), label=None, cells={"rating": ratings[index]})
