"""What to try next: the search space, samplers, pruners and the ledger of trials."""
