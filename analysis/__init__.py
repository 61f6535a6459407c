"""Numbers from predictions and texts."""
