"""Reading plain texts for a language model."""
