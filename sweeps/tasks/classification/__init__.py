"""Reading texts and their classes."""
