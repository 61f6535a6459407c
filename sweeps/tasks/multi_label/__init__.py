"""The task `multi_label` as a sweep sees it."""
