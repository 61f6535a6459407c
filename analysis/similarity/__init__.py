"""How alike two corpora are, and whether that predicts transfer."""
