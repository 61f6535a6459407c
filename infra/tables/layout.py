"""What a user can say about a file that the file does not say itself."""

from dataclasses import dataclass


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
