"""Splits text into words as systemd does, remembering where in which file each character was written.

A flag can pass through three layers of quoting on its way to the kubelet. With its place known, it is
edited where it stands and no layer has to be written again.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .text import check_text, over_limit

WHITESPACE = " \t\r\n"
MAX_FILE_CHARACTERS = 256 * 1024
VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

_C_ESCAPES = dict(zip("abfnrtvs\\\"';", "\a\b\f\n\r\t\v \\\"';", strict=True))
_C_NUMBER = re.compile(r"x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U000[0-9a-fA-F]{5}|[0-3][0-7]{2}")


class Char(NamedTuple):
    """One character of a value. Its span includes the backslash that escaped it."""

    text: str
    path: str
    start: int
    end: int
    variable: str | None = None


Chars = tuple[Char, ...]


@dataclass(frozen=True)
class Word:
    chars: Chars
    written: Chars  # With its quotes, before any expansion.
    space_before: Chars = ()
    space_after: Chars = ()
    unclosed: bool = False

    @property
    def text(self) -> str:
        return text_of(self.chars)


@dataclass(frozen=True)
class Assignment:
    """`start` and `end` enclose what to write again: the value in an environment file, the whole word in a unit."""

    name: str
    value: Chars
    path: str
    start: int
    end: int
    takes_spaces: bool  # More words can follow the last one without new quotes.
    swallows_comment: bool = False


def check_size(text: str, path: str) -> None:
    if len(text) > MAX_FILE_CHARACTERS:
        raise over_limit(path, None, f"the file is longer than {MAX_FILE_CHARACTERS} characters")
    check_text(text, path)


def text_of(chars: Sequence[Char]) -> str:
    return "".join([char.text for char in chars])


def chars_of(text: str, path: str, start: int, end: int) -> list[Char]:
    return [Char(text[offset], path, offset, offset + 1) for offset in range(start, end)]


def joined(chars: Sequence[Char], text: str) -> Char:
    """The one character that an escape stands for."""
    return chars[0]._replace(text=text, end=chars[-1].end)


def skip_space(chars: Sequence[Char], index: int) -> int:
    while index < len(chars) and chars[index].text in WHITESPACE:
        index += 1
    return index


def split_words(chars: Chars, c_escapes: bool = False) -> list[Word]:
    """Unit files have C escapes. In the value of a `$VARIABLE`, a backslash only protects the next character."""
    words = []
    previous_end, start = 0, skip_space(chars, 0)
    while start < len(chars):
        content, end, unclosed = _word_at(chars, start, c_escapes)
        following = skip_space(chars, end)
        words.append(Word(content, chars[start:end], chars[previous_end:start], chars[end:following], unclosed))
        previous_end, start = end, following
    return words


def _word_at(chars: Chars, index: int, c_escapes: bool) -> tuple[Chars, int, bool]:
    content = []
    quote = ""
    while index < len(chars) and (quote or chars[index].text not in WHITESPACE):
        char, width = chars[index], 1
        if char.text == "\\":
            meaning, width = _escape(text_of(chars[index + 1 : index + 10]), c_escapes)
            if meaning:
                content.append(joined(chars[index : index + width], meaning))
        elif char.text == quote:
            quote = ""
        elif not quote and char.text in "'\"":
            quote = char.text
        else:
            content.append(char)
        index += width
    return tuple(content), index, bool(quote)


def _escape(following: str, c_escapes: bool) -> tuple[str, int]:
    if not c_escapes:
        return following[:1], 1 + len(following[:1])
    if following[:1] in _C_ESCAPES:
        return _C_ESCAPES[following[0]], 2
    if number := _C_NUMBER.match(following):
        digits = number[0]
        return chr(int(digits, 8) if digits[0].isdigit() else int(digits[1:], 16)), 1 + len(digits)
    return "\\", 1
