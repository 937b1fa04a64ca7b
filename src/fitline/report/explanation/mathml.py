"""A line of an explanation's mathematics, as MathML."""

import html
import re

FRACTION = re.compile(r"\{([^{}]*)\}/\{([^{}]*)\}")
ROOT = re.compile(r"√\{([^{}]*)\}")
_TOKEN = re.compile(
    rf"(?P<fraction>{FRACTION.pattern})|(?P<root>{ROOT.pattern})"
    r"|(?P<number>-?\d+(?:\.\d+)?(?:e[+-]\d+)?)"
    r"|(?P<word>RSS)"
    r"|(?P<symbol>(?P<letter>[A-Za-zαλŷȳ]\u0304?)(?P<index>(?<=S)\w\w|\d+|[jk])?(?P<prime>′)?)"
    r"|(?P<space> )|(?P<sign>.)"
)
# Where a line may break, best first: before a sign outside brackets, before one within them, and before × or /.
# It never breaks within a fraction or a root.
_BREAKS = [re.compile(rf" (?={sign})(?![^{{]*\}})") for sign in (r"[=+−←] (?![^(]*\))", "[+−] ", "[×/] ")]
_LONGEST_TERM = 28  # characters, on a phone


def terms_of(line: str, longest: int) -> list[str]:
    """The pieces that a line may be broken into. Each sign stays with the term after it."""
    terms = _BREAKS[0].split(line)
    for finer in _BREAKS[1:]:
        terms = [piece for term in terms for piece in (finer.split(term) if len(term) > longest else [term])]
    return terms


def mathml(line: str, alternative: str) -> str:
    """Each term is a row of its own, so that the style sheet can wrap the line between them."""
    rows = "".join(map(_row, terms_of(FRACTION.sub(_fitting_fraction, line), _LONGEST_TERM)))
    return f'<math display="block" alttext="{html.escape(alternative)}">{rows}</math>'


def _fitting_fraction(fraction: re.Match[str]) -> str:
    """One that is too long for a phone is written with a slash, so that it can be broken."""
    if max(map(len, fraction.groups())) <= _LONGEST_TERM:
        return fraction[0]
    return " / ".join(f"({part})" if " " in part else part for part in fraction.groups())


def _row(text: str) -> str:
    elements: list[str] = []
    for token in _TOKEN.finditer(text):
        if token[0] == "²":
            elements[-1] = f"<msup>{elements[-1]}<mn>2</mn></msup>"
        elif not token["space"]:
            elements.append(_element(token))
        elif text[token.start() - 1] not in "=+−×/←Σ" and text[token.end()] not in "=+−×/←Σ":
            elements.append('<mspace width="0.2em"></mspace>')  # a sign brings its own space
    return f"<mrow>{''.join(elements)}</mrow>"


def _element(token: re.Match[str]) -> str:
    text = token[0]
    if token["fraction"]:
        above, below = text[1:-1].split("}/{")
        return f"<mfrac>{_row(above)}{_row(below)}</mfrac>"
    if token["root"]:
        return f"<msqrt>{_row(text[2:-1])}</msqrt>"
    if token["number"]:
        return f"<mn>{re.sub('^-', '−', text)}</mn>"
    if token["word"]:
        return f"<mi>{text}</mi>"
    if token["symbol"]:
        letter = f'<mi mathvariant="normal" class="letter">{token["letter"]}{token["prime"] or ""}</mi>'
        if not token["index"]:
            return letter
        tag = "mn" if token["index"].isdigit() else "mtext"
        return f"<msub>{letter}<{tag}>{token['index']}</{tag}></msub>"
    if text in "()∂'":
        return f'<mo stretchy="false" lspace="0" rspace="0">{text}</mo>'
    if text == "Σ":
        return '<mo largeop="false" lspace="0.15em" rspace="0.15em">∑</mo>'
    return f'<mo form="infix">{html.escape(text)}</mo>'
