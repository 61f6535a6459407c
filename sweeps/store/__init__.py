"""What a sweep stores: its manifest, its ledger of trials, and the results that follow from them."""
