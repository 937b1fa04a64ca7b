r"""The table as LaTeX, to `\input` in any document. It needs no package, and uses booktabs' rules if they are there."""

from __future__ import annotations

import re
import unicodedata

from .contents import Cell, Contents, Row
from .text import short_lines

_PAGE_ROWS = 40  # a tabular cannot break across pages, so a longer table is set as several
_RULES = "".join(rf"\providecommand{{\{rule}}}{{\hline}}" for rule in ("toprule", "midrule", "bottomrule"))
# pdfLaTeX stops at a character that its fonts lack, so there its code point stands for it.
_OTHER_CHARACTERS = r"\providecommand{\unicodechar}[2]{\ifdefined\Umathchar#1\else[U+#2]\fi}"

_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327", "`'^~=u.\"rHvdc"))
_ACUTE, _OGONEK = "\u0301", "\u0328"
_LETTERS = {
    "ß": "ss", "æ": "ae", "Æ": "AE", "œ": "oe", "Œ": "OE", "ø": "o", "Ø": "O", "ł": "l", "Ł": "L", "ı": "i",
}  # fmt: skip
_T1_LETTERS = {"ð": "dh", "Ð": "DH", "þ": "th", "Þ": "TH", "đ": "dj", "Đ": "DJ"}
_SYMBOLS = {
    "\\": "textbackslash", "~": "textasciitilde", "^": "textasciicircum", "<": "textless", ">": "textgreater",
    "|": "textbar", "`": "textasciigrave", "€": "texteuro", "¥": "textyen", "°": "textdegree", "‰": "textperthousand",
    "–": "textendash", "—": "textemdash", "‘": "textquoteleft", "’": "textquoteright", "“": "textquotedblleft",
    "”": "textquotedblright", "…": "ldots", "£": "pounds", "§": "S",
}  # fmt: skip
_MATHEMATICS = {
    "α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "ε": "varepsilon", "ζ": "zeta", "η": "eta", "θ": "theta",
    "ι": "iota", "κ": "kappa", "λ": "lambda", "μ": "mu", "µ": "mu", "ν": "nu", "ξ": "xi", "π": "pi", "ρ": "rho",
    "σ": "sigma", "ς": "varsigma", "τ": "tau", "υ": "upsilon", "φ": "varphi", "χ": "chi", "ψ": "psi", "ω": "omega",
    "Γ": "Gamma", "Δ": "Delta", "Θ": "Theta", "Λ": "Lambda", "Ξ": "Xi", "Π": "Pi", "Σ": "Sigma", "Υ": "Upsilon",
    "Φ": "Phi", "Ψ": "Psi", "Ω": "Omega", "×": "times", "÷": "div", "±": "pm", "·": "cdot", "≤": "leq", "≥": "geq",
    "≠": "neq", "≈": "approx", "∞": "infty", "→": "rightarrow",
}  # fmt: skip
_SPELLINGS = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{\\{name}}}" for character, name in (_LETTERS | _SYMBOLS).items()},
    **{character: rf"\UseTextSymbol{{T1}}{{\{name}}}" for character, name in _T1_LETTERS.items()},
    **{character: rf"\ensuremath{{\{name}}}" for character, name in _MATHEMATICS.items()},
    **{character: rf"\textsuperscript{{{digit}}}" for digit, character in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")},
    **{character: rf"\textsubscript{{{digit}}}" for digit, character in enumerate("₀₁₂₃₄₅₆₇₈₉")},
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX")),  # TeX has no names for Greek letters that look like Latin ones
    "ο": r"\ensuremath{o}",
    "ό": r"\ensuremath{\acute{o}}",
    '"': r"\texttt{\char34}",  # the default text font has no straight double quote
    "−": r"\ensuremath{-}",
    "\u00a0": "~",
}


def as_latex(contents: Contents) -> str:
    headings = [_line(Row("", list(map(Cell, texts))), wraps=False) for texts in contents.headings]
    opening = [rf"\noindent\begin{{tabular}}{{l{'c' * len(contents.titles)}}}", r"\toprule", *headings, r"\midrule"]
    lines = []
    for page in _pages(contents):
        lines += [*opening, *page, r"\bottomrule", r"\end{tabular}", r"\par\smallskip"]
    lines += [rf"{{\footnotesize\raggedright {escaped(note)}\par}}" for note in contents.footnotes]
    definitions = [_RULES, _OTHER_CHARACTERS] if any(r"\unicodechar{" in line for line in lines) else [_RULES]
    return "\n".join([r"\begingroup", *definitions, *lines, r"\endgroup"])


def _pages(contents: Contents) -> list[list[str]]:
    """An estimate stays with its error, and the facts stay together."""
    pages: list[list[str]] = [[]]
    for row in contents.term_rows():
        if row.label and len(pages[-1]) >= _PAGE_ROWS:
            pages.append([])
        pages[-1].append(_line(row, wraps=False))
    facts = [_line(row, wraps=True) for row in contents.facts]
    if pages[-1] and len(pages[-1]) + len(facts) > _PAGE_ROWS:
        pages.append([])
    pages[-1] += [r"\midrule", *facts] if pages[-1] else facts
    return pages


def _line(row: Row, wraps: bool) -> str:
    label = escaped(row.label)
    if label.lstrip().startswith(("[", "*", "(")):  # the line break or rule above would take it as an argument
        label = "{}" + label
    return " & ".join([label, *(_cell(cell, wraps) for cell in row.cells)]) + r" \\"


def _cell(cell: Cell, wraps: bool) -> str:
    if cell.value is not None:
        number = re.sub(r"e([-+]\d+)", lambda power: rf"\times10^{{{int(power[1])}}}", cell.text.replace(",", "{,}"))
        return f"${number}$" + (f"$^{{{'*' * cell.stars}}}$" if cell.stars else "")
    lines = short_lines(cell)
    if not wraps or len(lines) < 2:
        return escaped(cell.text)
    stacked = r"\\".join(f"{{{escaped(line)}}}" for line in lines)
    return rf"\begin{{tabular}}[t]{{@{{}}c@{{}}}}{stacked}\end{{tabular}}"


def escaped(text: str) -> str:
    """LaTeX that prints the text."""
    spelt_out = "".join(map(_character, unicodedata.normalize("NFC", text)))
    return re.sub(r"([-',])(?=\1)", r"\1{}", spelt_out)  # a pair would be joined into a dash or a quotation mark


def _character(character: str) -> str:
    if character in _SPELLINGS:
        return _SPELLINGS[character]
    if character.isascii():
        return character
    decomposed = unicodedata.normalize("NFD", character)
    letter, marks = decomposed[0], decomposed[1:]
    if letter in _MATHEMATICS and marks == _ACUTE:  # as Greek words have
        return rf"\ensuremath{{\acute{{\{_MATHEMATICS[letter]}}}}}"
    is_letter = letter.isascii() and letter.isalpha()
    if is_letter and marks == _OGONEK:
        return rf"\UseTextAccent{{T1}}{{\k}}{{{letter}}}"
    if is_letter and marks in _ACCENTS:
        return rf"\{_ACCENTS[marks]}{{{letter}}}"
    return rf"\unicodechar{{{character}}}{{{ord(character):04X}}}"
