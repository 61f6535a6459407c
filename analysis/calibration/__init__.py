"""Whether a model's confidence can be believed."""
