"""Tables in LaTeX that need only booktabs, and compile whatever their text holds."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import groupby

# TeX cannot measure a line of several thousand characters.
_LONGEST_CELL, _LONGEST_CAPTION, _LONGEST_SOURCE = 100, 600, 1500
_ROWS_ON_A_PAGE = 45
_SPECIAL = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    # At the start of a row, these would be read as options of the line break or rule before it.
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\`{}",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
    "…": r"\dots{}",
    "\N{EN DASH}": r"\textendash{}",
    "\N{EM DASH}": r"\textemdash{}",
    **{
        letter: f"\\{name}{{}}"
        for letter, name in zip("ßæÆœŒøØłŁ", ["ss", "ae", "AE", "oe", "OE", "o", "O", "l", "L"], strict=True)
    },
}
# These are the combining accents that the default font encoding can set.
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
_LIGATURE = re.compile(r"([-',])(?=\1)")
_OTHER_SCRIPTS = [
    r"% XeLaTeX and LuaLaTeX set other scripts, given a font that has them. pdfLaTeX shows code points.",
    r"\providecommand{\otherscript}[2]{\ifdefined\Umathchar#1\else#2\fi}",
]


def latex_table(headings: Sequence[str], rows: Sequence[Sequence[str]], labels: int, caption: str) -> str:
    """Return a `table` environment for each page of rows. The first `labels` columns are set flush left."""
    heading, *body = (
        " & ".join(_shortened(cell, _LONGEST_CELL) for cell in line) + r" \\" for line in (headings, *rows)
    )
    tables = []
    for start in range(0, len(body), _ROWS_ON_A_PAGE):
        lines = [
            r"\begin{table}",
            r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{'Continued.' if start else _shortened(caption, _LONGEST_CAPTION)}}}\smallskip",
            rf"\begin{{tabular}}{{{'l' * labels}{'r' * (len(headings) - labels)}}}",
            r"\toprule",
            heading,
            r"\midrule",
            *body[start : start + _ROWS_ON_A_PAGE],
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
        ]
        tables.append("\n".join(lines))
    text = "\n\\clearpage\n".join(tables)
    definitions = _OTHER_SCRIPTS if r"\otherscript" in text else []
    return "\n".join([r"% This needs \usepackage{booktabs}.", *definitions, text, ""])


def latex_text(text: str) -> str:
    parts = []
    line = unicodedata.normalize("NFC", " ".join(text.split()))
    for is_latin, characters in groupby(line, lambda character: _latin(character) is not None):
        run = "".join(characters)
        if is_latin:
            parts.append(_LIGATURE.sub(r"\1{}", "".join(_latin(character) or "" for character in run)))
        else:
            printable = "".join(filter(str.isprintable, run))
            codes = " ".join(f"U+{ord(character):04X}" for character in run)
            parts.append(rf"\otherscript{{{printable}}}{{({codes})}}")
    return "".join(parts)


def _shortened(text: str, most: int) -> str:
    escaped = latex_text(text if len(text) <= most else f"{text[:most]}…")
    # A code point is much wider than its character.
    return escaped if len(escaped) <= _LONGEST_SOURCE else _shortened(text, most // 2)


def _latin(character: str) -> str | None:
    """Return a character as LaTeX, or None if pdfLaTeX's default fonts lack it."""
    if character in _SPECIAL:
        return _SPECIAL[character]
    if character.isascii():
        return character if character.isprintable() else None
    decomposed = unicodedata.normalize("NFD", character)
    letter, accent = decomposed[0], decomposed[1:]
    if letter.isascii() and letter.isalpha() and accent in _ACCENTS:
        return f"\\{_ACCENTS[accent]}{{{letter}}}"
    return None
