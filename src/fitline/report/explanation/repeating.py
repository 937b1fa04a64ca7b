"""The command, and the Python call, that repeat a run of descent."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from ...advice import spelt
from ...display import LINE, printable, width
from ...sources.file import File, is_path
from .parts import Code

_ROOM = LINE - 6  # after the indent, and before a backslash


class Call:
    """What `explain` was asked, apart from its solver. It keeps no rows.

    The methods take a run's numbers as text, so that a page can put its own in their place.
    """

    def __init__(self, formula: str, data: Any, selection: Mapping[str, str | None]) -> None:
        self._formula = formula
        self._selection = {name: value for name, value in selection.items() if value is not None}
        self._paths: list[str] = []
        self._reading: dict[str, Any] = {}
        file = File(data) if is_path(data) else data
        if isinstance(file, File):
            paths = file.path if isinstance(file.path, list | tuple) else [file.path]
            self._paths = [os.fsdecode(path) for path in paths]
            options = {each.name: getattr(file, each.name) for each in fields(file) if each.repr and each.kw_only}
            options |= {"missing": list(file.missing_words) or None, "names": file.column_names or None}
            self._reading = {name: value for name, value in options.items() if value is not None}
        self.prefers_command = spelt(python="python", command="command") == "command"

    @property
    def has_command(self) -> bool:
        """No flag can give a sheet's position, or a name with a comma in it."""
        has_comma = any("," in name for name in self._reading.get("names", ()))
        return bool(self._paths) and isinstance(self._reading.get("sheet", ""), str) and not has_comma

    @property
    def proviso(self) -> str:
        """What else a repeat needs, as the end of a sentence."""
        if not self._paths:
            return ", with your table as data"
        return ", with the same standard input" if "-" in self._paths else ""

    def code(self, rate: str, steps: str, *, standardize: bool, start: Mapping[str, str]) -> Code:
        """Whichever suits the interface in use."""
        spell = self.command if self.prefers_command else self.python
        return spell(rate, steps, standardize=standardize, start=start)

    def command(self, rate: str, steps: str, *, standardize: bool, start: Mapping[str, str]) -> Code:
        paths = [f"./{path}" if path.startswith("-") and path != "-" else path for path in self._paths]
        words = ["fitline explain", *map(_for_shell, [self._formula, *paths])]
        for name, value in (self._selection | self._reading).items():
            values = value if name == "missing" else [",".join(value) if name == "names" else value]
            words += [f"--{name.replace('_', '-')} {_for_shell(str(each))}" for each in values]
        words += [f"--learning-rate {rate}", f"--steps {steps}"]
        if standardize:
            words.append("--standardize")
        words += [f"--start {_for_shell(f'{name}={value}')}" for name, value in start.items()]
        *lines, last = _filled(words, "  ")
        return Code(" ".join(words), [*(f"{line} \\" for line in lines), last])

    def python(self, rate: str, steps: str, *, standardize: bool, start: Mapping[str, str]) -> Code:
        settings = [f"learning_rate={rate}", f"steps={steps}"]
        if standardize:
            settings.append("standardize=True")
        if start:
            settings += _enclosed("start={", [f"{_literal(name)}: {value}" for name, value in start.items()], "}")
        arguments = [
            _literal(self._formula),
            *self._data(),
            *(f"{name}={_literal(value)}" for name, value in self._selection.items()),
            *_enclosed("solver=fitline.GradientDescent(", settings, ")"),
        ]
        *first, last = _enclosed("fitline.explain(", arguments, ")")
        words = [*(f"{word}," for word in first), last]
        return Code(" ".join(words), _filled(words, "    "))

    def _data(self) -> list[str]:
        if not self._paths:
            return ["data"]
        path = _literal(self._paths if len(self._paths) > 1 else self._paths[0])
        options = [f"{name}={_literal(value)}" for name, value in self._reading.items()]
        return _enclosed("fitline.File(", [path, *options], ")") if options else [path]


def _enclosed(opening: str, items: list[str], closing: str) -> list[str]:
    items = [opening + items[0], *items[1:]]
    return [*items[:-1], items[-1] + closing]


def _filled(words: list[str], indent: str) -> list[str]:
    """Lines that fit a terminal, unless one word is too long to."""
    lines = [words[0]]
    for word in words[1:]:
        if width(f"{lines[-1]} {word}") <= _ROOM:
            lines[-1] += f" {word}"
        else:
            lines.append(indent + word)
    return lines


def _literal(value: Any) -> str:
    return printable(json.dumps(value, ensure_ascii=False, default=int))


def _for_shell(text: str) -> str:
    """What a terminal would obey is spelled as bytes, in the $'...' quotes of bash and zsh."""
    if printable(text) == text:
        is_plain = " " in text and not set(text) & set('"$`\\!')
        return f'"{text}"' if is_plain else shlex.quote(text)
    plain = bytes(range(32, 127)).translate(None, b"'\\")
    return "$'" + "".join(chr(byte) if byte in plain else f"\\x{byte:02x}" for byte in os.fsencode(text)) + "'"
