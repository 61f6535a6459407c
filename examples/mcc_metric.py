"""Matthews' correlation coefficient, as a plug-in metric for classification."""

import numpy as np

from shiftsweep import Metric


class Mcc(Metric):
    name = "mcc"
    direction = "maximize"
    bounds = (-1, 1)
    when_undefined = 0.0  # A model that always predicts one class correlates with nothing.

    def compute(self, predictions, rows):
        predicted, labels = predictions.class_indices
        classes, ones = max(predicted.max(), labels.max()) + 1, np.ones(len(labels))
        # Each sum has one entry for each weighting of the rows.
        total, correct = rows.sum(ones), rows.sum(predicted == labels)
        by_prediction, by_label = rows.sum_by(predicted, ones, classes), rows.sum_by(labels, ones, classes)
        covariance = correct * total - (by_prediction * by_label).sum(axis=1)
        variances = (total**2 - (by_prediction**2).sum(axis=1)) * (total**2 - (by_label**2).sum(axis=1))
        return covariance / np.sqrt(np.where(variances > 0, variances, np.nan))
