"""Matching names that people spell in several ways."""

import unicodedata


def fold(name: str) -> str:
    """The form in which two column, class or domain names are compared."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
