"""A sweep's runs in MLflow, which are a copy of its ledger."""
