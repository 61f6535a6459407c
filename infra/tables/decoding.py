"""From a file, gzipped or not, to its text and lines."""

import gzip
import io
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from shiftsweep.infra.errors import InputError, first_line
from shiftsweep.infra.tables import limits

LEGACY_ENCODING = "Windows-1252"  # nearly any bytes decode as it, so it may stand for another code page

_ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": LEGACY_ENCODING}
_SAMPLED_BYTES = 8_000_000
_GZIP_MARK = b"\x1f\x8b"


@dataclass(frozen=True)
class Document:
    """Kept as bytes, since one emoji makes a string take four bytes for every character."""

    source: str
    content: bytes = field(repr=False)
    encoding: str

    @property
    def text(self) -> str:
        return self.opened().read()

    def opened(self) -> io.TextIOWrapper:
        file = io.TextIOWrapper(io.BytesIO(self.content), self.encoding, newline="")
        if file.read(1) != "\ufeff":
            file.seek(0)
        return file

    def lines(self) -> Iterator[str]:
        """With their endings. Unlike `str.splitlines`, not broken at U+0085 or U+2028, which texts have."""
        return iter(self.opened())


def read_document(path: Path, encoding: str | None) -> Document:
    content = _content(path)
    document = Document(str(path), content, encoding or _encoding_of(path, content))
    _check_text(document)
    return document


def _content(path: Path) -> bytes:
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


def _encoding_of(path: Path, content: bytes) -> str:
    from charset_normalizer import from_bytes

    # Cut where no character of any of the encodings is split.
    cuts = (at for at in range(_SAMPLED_BYTES, len(content), 2) if content[at : at + 2].isascii())
    sample = content[: next(cuts, None)]
    # With chunks of text to weigh for tidiness, it takes some valid UTF-8 for Windows-1252.
    match = from_bytes(
        sample, cp_isolation=list(_ENCODINGS), steps=1, chunk_size=0, preemptive_behaviour=False
    ).best()
    if match is None:
        raise _not_text(str(path), "UTF-8, UTF-16 or Windows-1252")
    return _ENCODINGS[match.encoding]


def _check_text(document: Document) -> None:
    source, encoding = document.source, document.encoding
    try:
        try:
            file = document.opened()
            while piece := file.read(2**20):
                piece.encode()  # refuses the halves of characters that a codec such as utf-7 lets through
        except UnicodeDecodeError:
            document.content.decode(encoding)  # fails too, and counts from the start of the file
            raise
    except UnicodeDecodeError as error:
        before = document.content[: error.start].decode(encoding, errors="replace")
        line = 1 + count_line_ends(before, 0, len(before))
        raise InputError(
            f"{source}, line {line}: the bytes {error.object[error.start : error.end]!r} are not {encoding}. "
            "Save the file as UTF-8, or set `encoding` to the one that it has."
        ) from None
    except (LookupError, ValueError):
        raise InputError(
            f"{source}: {encoding!r} is not a text encoding that fits it. Set `encoding` to a name such as "
            "utf-8, cp1251 or utf-16-le."
        ) from None
    if document.opened().read(16).count("\0") > 1:
        raise _not_text(source, encoding)


def count_line_ends(text: str, start: int, end: int) -> int:
    returns = text.count("\r", start, end)
    return text.count("\n", start, end) + (returns and returns - text.count("\r\n", start, end))


def _not_text(source: str, encoding: str) -> InputError:
    return InputError(
        f"{source} does not read as text in {encoding}. Save it as UTF-8, or set `encoding` to the one that "
        "it has, such as cp1252, cp1251, shift_jis or utf-16-le."
    )
