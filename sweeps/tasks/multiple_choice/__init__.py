"""Reading questions and their choices."""
