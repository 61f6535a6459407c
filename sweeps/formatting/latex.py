"""Tables in LaTeX that need only booktabs, and compile whatever their text holds."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import groupby

_LONGEST_CELL = 100  # TeX cannot measure a line of several thousand characters.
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
    """Return a `table` environment. The first `labels` columns are set flush left."""
    heading, *body = (" & ".join(map(_cell, line)) + r" \\" for line in (headings, *rows))
    lines = [
        r"\centering",
        rf"\caption{{{latex_text(caption)}}}",
        rf"\begin{{tabular}}{{{'l' * labels}{'r' * (len(headings) - labels)}}}",
        r"\toprule",
        heading,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
    ]
    definitions = _OTHER_SCRIPTS if any(r"\otherscript" in line for line in lines) else []
    return "\n".join(
        [r"% This needs \usepackage{booktabs}.", r"\begin{table}", *definitions, *lines, "\\end{table}\n"]
    )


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


def _cell(text: str) -> str:
    return latex_text(text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…")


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
