"""Retraining finalists and a baseline on fresh seeds, for a verdict."""
