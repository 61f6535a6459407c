"""Normalisation of names and labels that people spell in several ways."""

import re
import unicodedata
from collections.abc import Sequence

from shiftsweep.infra.errors import InputError, suggest

FLAGS = {"false": "0", "true": "1"}
MISSING_LABELS = ("", "-", "-1")
# BILOU's L and U are BIOES's E and S.
TAG = re.compile(r"O|(?P<prefix>[BIESLU])[-_](?P<type>\S.*)", re.IGNORECASE)
WHOLE_NUMBER = re.compile(r"([-+]?\d{1,9})(?:[.,]0{1,2}|\.0+)?(?:e\+?0+)?")


def fold(name: str) -> str:
    """Return the form in which column, class and domain names are compared."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def tidy(label: str) -> str:
    """Return the form in which labels are compared: `Positive ` is `positive`, and `1.0` is `1`."""
    folded = fold(label)
    number = WHOLE_NUMBER.fullmatch(folded)
    return str(int(number[1])) if number else folded


def class_key(name: str) -> str:
    """Return the form in which a setting's class is looked up. As in a label, `true` is `1`."""
    return FLAGS.get(tidy(name), tidy(name))


def domains_named(name: str, domains: Sequence[str]) -> list[str]:
    """Return the domain `name`, or else all the domains that its `domain_column` produced."""
    named = [domain for domain in domains if fold(domain) == fold(name)]
    named = named or [domain for domain in domains if fold(domain).startswith(f"{fold(name)}.")]
    if not named:
        raise InputError(f"{name} is not a domain. {suggest(name, domains)}")
    return named
