"""The `confirm` command, which retrains finalists and a baseline on fresh seeds for a verdict."""
