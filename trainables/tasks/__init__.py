"""The tasks, each of which defines encoding, a model head, a loss and predictions."""
