"""Cohen's kappa, as a plug-in metric for classification."""

import numpy as np

from shiftsweep import Metric


class Kappa(Metric):
    name = "kappa"
    direction = "maximize"
    bounds = (-1, 1)
    when_undefined = 0.0  # If all labels and predictions are one class, chance explains their agreement.

    def compute(self, predictions, rows):
        predicted, labels = predictions.class_indices
        classes, ones = max(predicted.max(), labels.max()) + 1, np.ones(len(labels))
        # Each sum has one entry for each weighting of the rows.
        by_prediction, by_label = rows.sum_by(predicted, ones, classes), rows.sum_by(labels, ones, classes)
        chance = (by_prediction * by_label).sum(axis=1) / rows.sum(ones) ** 2
        return (rows.mean(predicted == labels) - chance) / np.where(chance < 1, 1 - chance, np.nan)
