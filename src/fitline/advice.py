"""The remedies that messages offer: options as this user would type them, and names that were probably meant."""

import difflib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from .display import listing, quote

_LISTED = 12
_on_command_line = False


@contextmanager
def command_line() -> Iterator[None]:
    """Within this, messages name flags in place of keywords."""
    global _on_command_line
    _on_command_line = True
    try:
        yield
    finally:
        _on_command_line = False


def spelt(*, python: str, command: str) -> str:
    """Whichever suits the interface in use."""
    return command if _on_command_line else python


def option(keyword: str, value: str | int | None = None) -> str:
    """As in `min_rows=5` or `--min-rows 5`; with no value, `min_rows` or `--min-rows`."""
    flag = "--" + keyword.replace("_", "-")
    if value is None:
        return spelt(python=keyword, command=flag)
    shown = quote(value) if isinstance(value, str) else str(value)
    is_bare = re.fullmatch(r"[\w%/-]+", str(value))  # a shell needs no quotes around it
    return spelt(python=f"{keyword}={shown}", command=f"{flag} {value if is_bare else shown}")


def file_option(keyword: str, value: str | int | None = None) -> str:
    """The same for an option of reading, which in Python goes to `File`."""
    argument = f"{keyword}=..." if value is None else option(keyword, value)
    return spelt(python=f"File(path, {argument})", command=option(keyword, value))


def suggestion(name: str, choices: Sequence[str]) -> str:
    """A sentence that offers the choice that the name is a slip for, or else lists the choices."""
    # The search is slow, so it is given only so many choices and so much of the name.
    by_letters = {_letters(choice): choice for choice in choices[:10_000]}
    nearest = difflib.get_close_matches(letters := _letters(name[:200]), by_letters, n=_LISTED, cutoff=0.5)
    if slips := [other for other in nearest if _is_slip(letters, other)]:
        return f"Did you mean {quote(by_letters[slips[0]])}?"
    if len(choices) > _LISTED:  # they cannot all be shown, so the most alike go first
        choices = list(dict.fromkeys([*map(by_letters.__getitem__, nearest), *choices]))
    return f"Choose from {listing(map(quote, choices), most=_LISTED)}." if choices else ""


def _letters(name: str) -> str:
    return re.sub(r"[\s_]", "", name.casefold())


def _is_slip(typed: str, known: str) -> bool:
    """Whether they differ by a letter or so. Other digits, an operator or a prefix would make another thing."""
    marks, known_marks = (re.findall(r"[\d+*/^:<>=()-]", text) for text in (typed, known))
    if marks != known_marks or abs(len(typed) - len(known)) > 1 or known == typed[1:] or typed == known[1:]:
        return False
    return difflib.SequenceMatcher(None, typed, known).ratio() >= 0.75
