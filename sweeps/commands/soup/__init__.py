"""Averaging the weights of kept trials."""
