"""Results as sentences and tables, shared by the terminal, the report, the model card and MLflow."""
