"""Keeping the passwords in URLs out of files, logs and messages."""

import re

_IN_AUTHORITY = re.compile(r"(://[^:/\s]*):\S*@")
_IN_QUERY = re.compile(r"(?<=[?&])(?:password|passwd|pwd)=[^&\s'\"]*&?", re.IGNORECASE)


def without_passwords(text: str) -> str:
    """`text`, in which every URL has lost its password and still names its user and host."""
    return _IN_QUERY.sub("", _IN_AUTHORITY.sub(r"\1@", text))
