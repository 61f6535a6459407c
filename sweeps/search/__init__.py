"""Hyperparameter search: which trial runs next, and which trials are pruned."""
