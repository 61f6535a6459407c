"""The options with which a user says what a file does not show itself."""

import re
from dataclasses import dataclass, fields


@dataclass(frozen=True)
class Layout:
    """The keys of a sweep file that settle an ambiguous file.

    `header` is None to find the header row, True for the first row that is not empty, False for no
    header (the columns are "1", "2", ...), or the column names of a file that has no header.
    """

    delimiter: str | None = None
    encoding: str | None = None
    header: bool | tuple[str, ...] | None = None
    sheet: str | None = None
    quotes: bool | None = None  # Whether quotes enclose cells.
    keeps_empty_records: bool = False  # Whether `{}` and `""` are rows. Only `predict` sets this.
    may_be_conll: bool = False  # Whether a line may be one word of a row. The task sets this.


def advises_a_key(message: object) -> bool:
    """Return whether a message advises a sweep-file key, which some commands have no way to set."""
    keys = ["columns", *(field.name for field in fields(Layout))]
    return bool(re.search(f"`({'|'.join(keys)})", str(message)))
