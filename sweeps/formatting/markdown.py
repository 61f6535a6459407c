"""Text and tables in Markdown, in which a user's names stay text."""

import re
from collections.abc import Sequence

_MARKUP = re.compile(r"[\\`*\[\]<>|&~#$]|(?<![^\W_])_|_(?![^\W_])")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def markdown_text(text: str) -> str:
    line = _CONTROL.sub("\N{REPLACEMENT CHARACTER}", " ".join(text.split()))
    return _MARKUP.sub(lambda match: f"\\{match[0]}", line)


def markdown_table(headings: Sequence[str], rows: Sequence[Sequence[str]], labels: int) -> str:
    """Return a table whose columns line up as plain text too. The first `labels` are set flush left."""
    lines = [[markdown_text(cell) for cell in line] for line in (headings, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(
        1, ["-" * (width - 1) + ("-" if index < labels else ":") for index, width in enumerate(widths)]
    )
    for line in lines:
        for index, width in enumerate(widths):
            line[index] = line[index].ljust(width) if index < labels else line[index].rjust(width)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
