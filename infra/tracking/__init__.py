"""Access to MLflow: writing and reading runs, the embedded SQLite store, and the UI server."""

# MLflow reads these on import. It ignores DO_NOT_TRACK.
NO_OUTSIDE_CALLS = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
