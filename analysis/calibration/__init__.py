"""Calibration: whether a model's confidence matches its accuracy."""
