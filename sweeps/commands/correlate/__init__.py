"""The `correlate` command."""
