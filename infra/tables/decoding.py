"""Decompression and decoding of text files."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from shiftsweep.infra.errors import InputError, first_line
from shiftsweep.infra.tables import limits

# These are what editors and spreadsheets save. The DOS, Mac and ISO code pages would add near ties.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(f"cp{page}" for page in (874, 932, 949, 950, *range(1250, 1259))),
    "gb18030",
)
_PIECE_BYTES = 2**20  # A whole file as one string can take four times its size.
_GZIP_MARK = b"\x1f\x8b"


@dataclass(frozen=True)
class Document:
    """A text file. It is kept as bytes, since one emoji makes a string take four bytes a character."""

    source: str
    content: bytes = field(repr=False)
    encoding: str

    @property
    def text(self) -> str:
        return self.open().read()

    def open(self) -> io.TextIOWrapper:
        file = io.TextIOWrapper(io.BytesIO(self.content), self.encoding, newline="")
        if file.read(1) != "\ufeff":
            file.seek(0)
        return file

    def lines(self) -> Iterator[str]:
        """Iterate over the lines, with their endings. Unlike in `str.splitlines`, U+2028 ends none."""
        return iter(self.open())


def read_document(path: Path, encoding: str | None) -> Document:
    content = _read_bytes(path)
    document = Document(str(path), content, encoding or _detect_encoding(content))
    _check_text(document)
    return document


def _read_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        if not file.peek().startswith(_GZIP_MARK):
            return file.read()
        try:
            with gzip.open(file) as unpacked:
                # Seeking measures the content without holding it in memory.
                limits.check_unpacked_size(str(path), unpacked.seek(limits.UNPACKED_BYTES + 1))
                unpacked.seek(0)
                return unpacked.read()
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(
                f"{path} is a damaged gzip file ({first_line(error)}). Copy or compress it again."
            ) from None


def _detect_encoding(content: bytes) -> str:
    import chardet

    name = chardet.detect(content, max_bytes=max(len(content), 1), include_encodings=_ENCODINGS)["encoding"]
    return "UTF-8" if name in (None, "ascii", "utf-8", "UTF-8-SIG") else str(name)


def _check_text(document: Document) -> None:
    """Decode the whole file once, strictly, so that no later reader meets a bad byte."""
    source, content, encoding = document.source, document.content, document.encoding
    try:
        decoder = codecs.getincrementaldecoder(encoding)()
        for end in range(_PIECE_BYTES, len(content) + _PIECE_BYTES, _PIECE_BYTES):
            # Encoding it again refuses the lone surrogates that a codec such as UTF-7 lets through.
            str.encode(decoder.decode(content[end - _PIECE_BYTES : end], final=end >= len(content)))
    except UnicodeDecodeError as error:
        start = min(end, len(content)) - len(error.object) + error.start
        before = content[:start].decode(encoding, errors="replace")
        line = 1 + count_line_ends(before, 0, len(before))
        raise InputError(
            f"{source}, line {line}: the bytes {error.object[error.start : error.end]!r} are not {encoding}. "
            "Save the file as UTF-8, or set `encoding` to the one that it has."
        ) from None
    except (LookupError, TypeError, ValueError):
        raise InputError(
            f"{source}: {encoding!r} is not a text encoding that fits it. Set `encoding` to a name such as "
            "utf-8, cp1251 or utf-16-le."
        ) from None


def count_line_ends(text: str, start: int, end: int) -> int:
    returns = text.count("\r", start, end)
    return text.count("\n", start, end) + (returns and returns - text.count("\r\n", start, end))
