"""The task `regression` as a sweep sees it."""
