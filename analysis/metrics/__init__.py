"""Metrics. Each is defined once, for trials, verdicts, estimates and `correlate`."""
