"""The tasks as a sweep sees them: how each reads its data, and what it exports."""
