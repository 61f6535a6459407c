"""Matching names that people spell in several ways."""

import unicodedata
from collections.abc import Sequence

from shiftsweep.infra.errors import InputError, suggest


def fold(name: str) -> str:
    """The form in which two column, class or domain names are compared."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def domains_named(name: str, domains: Sequence[str]) -> list[str]:
    """The domain `name`, or else all that its `domain_column` gave."""
    named = [domain for domain in domains if fold(domain) == fold(name)]
    named = named or [domain for domain in domains if fold(domain).startswith(f"{fold(name)}.")]
    if not named:
        raise InputError(f"{name} is not a domain. {suggest(name, domains)}")
    return named
