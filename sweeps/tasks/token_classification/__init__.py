"""The task `token_classification` as a sweep sees it."""
