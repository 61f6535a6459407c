"""Statistics, plots and the report, computed from predictions and texts."""
