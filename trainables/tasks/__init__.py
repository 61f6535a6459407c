"""The tasks: what is encoded, which head is trained, and how it is scored."""
