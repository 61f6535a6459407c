"""Low-rank adapters, which train in place of a model's own weights."""
