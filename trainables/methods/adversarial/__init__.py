"""Domain-adversarial training, in the family of DANN (Ganin et al. 2016)."""
