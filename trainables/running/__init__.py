"""The layer between a task and its model, which lays out a batch of uneven examples and runs it."""
