"""From a file, gzipped or not, to its text and lines."""

import gzip
import math
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from shiftsweep.infra.errors import InputError, first_line
from shiftsweep.infra.tables import limits

_ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "Windows-1252"}
# Nearly any bytes decode as Windows-1252. By charset-normalizer's measure, French full of accents stays
# under this much mess, and Russian, Greek or Chinese taken for Windows-1252 goes over it.
_MOST_MESS = 0.6
_GZIP_MARK = b"\x1f\x8b"
# Not str.splitlines, which also breaks at U+0085 and U+2028, and those occur inside real texts.
_LINE = re.compile(r"[^\r\n]++(?:\r\n?|\n)?|\r\n?|\n")


@dataclass(frozen=True)
class Document:
    source: str
    text: str
    encoding: str

    def lines(self, start: int = 0) -> Iterator[str]:
        """The lines from character `start` on, with their endings."""
        return (match.group() for match in _LINE.finditer(self.text, start))


def read_document(path: Path, encoding: str | None) -> Document:
    content = _content(path)
    text, encoding = _decode_as(path, content, encoding) if encoding else _decode(path, content)
    if text.count("\0", 0, 16) > 1:
        raise _not_text(path, encoding)
    return Document(str(path), text.removeprefix("\ufeff"), encoding)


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


def _decode(path: Path, content: bytes) -> tuple[str, str]:
    from charset_normalizer import from_bytes

    order = list(_ENCODINGS)
    matches = from_bytes(content, cp_isolation=order, threshold=math.inf, preemptive_behaviour=False)
    # Not `best()`, which goes by tidiness and takes some valid UTF-8 tweets for Windows-1252.
    match = min(matches, key=lambda match: order.index(match.encoding), default=None)
    if match is None or (match.encoding == "cp1252" and match.chaos > _MOST_MESS):
        raise _not_text(path, "UTF-8, UTF-16 or Windows-1252")
    return str(match), _ENCODINGS[match.encoding]


def _decode_as(path: Path, content: bytes, encoding: str) -> tuple[str, str]:
    try:
        # Encoded again, which refuses the halves of characters that a codec such as utf-7 lets through.
        return content.decode(encoding).encode().decode(), encoding
    except UnicodeDecodeError as error:
        before = content[: error.start].decode(encoding, errors="replace")
        line = 1 + count_line_ends(before, 0, len(before))
        raise InputError(
            f"{path}, line {line}: the bytes {error.object[error.start : error.end]!r} are not {encoding}. "
            "Correct `encoding`, or remove it to have it detected."
        ) from None
    except (LookupError, ValueError):
        raise InputError(
            f"{path}: {encoding!r} is not a text encoding. Set `encoding` to a name such as utf-8 or cp1251."
        ) from None


def count_line_ends(text: str, start: int, end: int) -> int:
    returns = text.count("\r", start, end)
    return text.count("\n", start, end) + (returns and returns - text.count("\r\n", start, end))


def _not_text(path: Path, encoding: str) -> InputError:
    return InputError(
        f"{path} does not read as text in {encoding}. Save it as UTF-8, or set `encoding` to the one that "
        "it has, such as cp1252, cp1251, shift_jis or utf-16-le."
    )
