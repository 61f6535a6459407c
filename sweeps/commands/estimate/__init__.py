"""The `estimate` command."""
