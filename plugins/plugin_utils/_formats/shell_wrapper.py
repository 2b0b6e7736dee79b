"""Sees through `sh -c '...'` when the script is one command with plain variables."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from .words import WHITESPACE, Char, Chars, Word, joined, skip_space, text_of

_SHELLS = ("sh", "bash", "dash", "ash")
_VARIABLE = re.compile(r"\$(?:([A-Za-z_][A-Za-z0-9_]*)|\{([A-Za-z_][A-Za-z0-9_]*)\})")
_FINAL_REDIRECTIONS = re.compile(r"(?:(?:[0-9]|&)?>>?\s*(?:&[0-9]|[\w/.-]+)(?:\s+|\Z))+\Z")
_BARE_FIELD = re.compile(r"[^ \t\n]+")


class NotOneCommand(Exception):
    """Says what the script uses that only a shell can work out."""


def script_index(argv: Sequence[str]) -> int | None:
    """Which argument is the script, if this is a shell with -c."""
    if not argv or argv[0].rpartition("/")[2] not in _SHELLS:
        return None
    for index, argument in enumerate(argv[1:-1], 1):
        if re.fullmatch(r"-[a-z]*c[a-z]*", argument):
            return index + 1
    return None


def script_words(script: Chars, value_of: Callable[[str], Chars]) -> tuple[list[Word], list[Word]]:
    """The command's arguments, and its words as the script has them."""
    text = text_of(script).rstrip()
    arguments: list[Word] = []
    written: list[Word] = []
    previous_end, start = 0, skip_space(script, 0)
    while start < len(text) and not _FINAL_REDIRECTIONS.match(text, start):
        if written and "\n" in text[previous_end:start]:
            raise NotOneCommand("several lines")
        content, end, splits = _word_at(script, text, start, value_of)
        following = skip_space(script, end)
        word = Word(content, script[start:end], script[previous_end:start], script[end:following])
        written.append(word)
        if _VARIABLE.fullmatch(text, start, end):
            arguments += _fields(content)
        elif splits:
            raise NotOneCommand("a variable with spaces in the middle of a word")
        else:
            arguments.append(word)
        previous_end, start = end, following
    if arguments and arguments[0].text == "exec":
        del arguments[0]
    if not arguments or "=" in arguments[0].text:
        raise NotOneCommand("an assignment or no command")
    return arguments, written


def _word_at(script: Chars, text: str, index: int, value_of: Callable[[str], Chars]) -> tuple[Chars, int, bool]:
    if text[index] in "#~":
        raise NotOneCommand(f"`{text[index]}`")
    content: list[Char] = []
    quote = ""
    splits = False
    while index < len(text) and (quote or text[index] not in WHITESPACE):
        character, width = text[index], 1
        if character == quote or (not quote and character in "'\""):
            quote = "" if quote else character
        elif quote == "'":
            content.append(script[index])
        elif character == "\\" and index + 1 < len(text) and (not quote or text[index + 1] in '"\\`$'):
            content.append(joined(script[index : index + 2], text[index + 1]))
            width = 2
        elif variable := _VARIABLE.match(text, index):
            value = value_of(variable[1] or variable[2])
            splits = splits or (not quote and any(char.text in WHITESPACE for char in value))
            content += value
            width = len(variable[0])
        elif character in "$`" or (not quote and character in ";&|<>(){}*?["):
            raise NotOneCommand(f"`{character}`" if character != "`" else "a backquote")
        else:
            content.append(script[index])
        index += width
    if quote:
        raise NotOneCommand("a quote that is never closed")
    return tuple(content), index, splits


def _fields(value: Chars) -> list[Word]:
    """A shell splits a variable's value at spaces; quotes in it are ordinary characters."""
    words: list[Word] = []
    previous_end = 0
    for field in _BARE_FIELD.finditer(text_of(value)):
        space, chars = value[previous_end : field.start()], value[field.start() : field.end()]
        if words:
            words[-1] = replace(words[-1], space_after=space)
        words.append(Word(chars, chars, space))
        previous_end = field.end()
    return words
