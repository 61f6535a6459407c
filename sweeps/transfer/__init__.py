"""The `similarity` and `correlate` commands."""
