"""The layer between a task and its model: how a batch of uneven examples is laid out and run."""
