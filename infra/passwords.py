"""Removal of the passwords in URLs from files, logs and messages."""

import os
import re
from urllib.parse import SplitResult, urlsplit

_URL = re.compile(r"(?<=://)(?:(?!://)\S)+")  # This matches a URL without its scheme.
_IN_QUERY = re.compile(r"(?<=[?&])(?:password|passwd|pwd)=[^&\s'\"]*&?", re.IGNORECASE)
_SECRET_VARIABLES = ("MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN", "DATABRICKS_TOKEN")
_SHORTEST_SECRET = 6  # A shorter one would match ordinary words.


def without_passwords(text: str) -> str:
    """Return `text` with the password of each URL removed. The rest of the URL is unchanged."""
    return _URL.sub(lambda match: _without_password(match[0]), _IN_QUERY.sub("", text))


def without_secrets(text: str) -> str:
    """Return `text` without URLs' passwords or the user's tokens, which a server's reply may quote."""
    for name in _SECRET_VARIABLES:
        if len(secret := os.environ.get(name, "")) >= _SHORTEST_SECRET:
            text = text.replace(secret, f"<{name}>")
    return without_passwords(text)


def has_unclear_password(url: str) -> bool:
    """Return whether an @ in the URL's path could be either the end of its password or part of the path."""
    parts = _split(url.partition("://")[2])
    return bool(parts and parts.password is not None and "@" in parts.path)


def for_sqlalchemy(url: str) -> str:
    """Escape each @ after the host, since SQLAlchemy would read it as the end of a password."""
    scheme, mark, address = url.partition("://")
    parts = _split(address)
    if not (parts and parts.netloc):
        return url
    return scheme + mark + parts.netloc + address.removeprefix(parts.netloc).replace("@", "%40")


def _without_password(address: str) -> str:
    parts = _split(address)
    if parts and parts.password is None:
        return address
    if parts:
        end = (parts.netloc + parts.path).rfind("@")
    else:  # A password with an unescaped / ? or # makes the URL invalid, but is still a secret.
        before_query = address.partition("?")[0]
        end = before_query.rfind("@") if "@" in before_query else address.find("@")
    if end < 0:
        return address
    return address[:end].partition(":")[0] + address[end:]


def _split(address: str) -> SplitResult | None:
    """Return None if what follows the scheme does not begin with a valid host and port."""
    try:
        parts = urlsplit(f"//{address}")
        _ = parts.port
    except ValueError:
        return None
    return parts
