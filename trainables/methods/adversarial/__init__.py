"""Domain-adversarial training."""
