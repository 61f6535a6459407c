"""The `export` and `predict` commands: a trial's model as a folder of its own, and its predictions."""
