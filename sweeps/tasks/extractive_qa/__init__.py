"""Reading questions, their passages and their answers."""
