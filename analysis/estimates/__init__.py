"""A model's performance on a target that has no labels."""
