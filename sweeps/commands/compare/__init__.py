"""The `compare` command: the best recipes of several sweeps, on the test rows that they share."""
