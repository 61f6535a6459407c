"""Label-free estimates of a model's performance on a target domain."""
