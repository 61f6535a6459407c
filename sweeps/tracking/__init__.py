"""A sweep's runs in MLflow, which are a copy of its ledger. The entry point is `sync.py`."""
