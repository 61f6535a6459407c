"""The `soup` command, which averages the weights of the kept trials."""
