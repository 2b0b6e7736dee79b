"""The [Service] section of a systemd unit and its drop-ins."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from .text import Splice, append_line, apply_splices, line_number, newline_of, split_bom
from .words import (
    VARIABLE_NAME,
    Assignment,
    Char,
    Chars,
    chars_of,
    check_size,
    joined,
    skip_space,
    split_words,
    text_of,
)

Units = Sequence[tuple[str, str]]  # Path and text: the unit, then its drop-ins in order.
Specifiers = Mapping[str, str]  # What %N and the like stand for, by letter. Any other stays as it is written.

_LINE = re.compile(r"([^\r\n]*)(?:\r\n|\r|\n|\Z)")


@dataclass(frozen=True)
class Directive:
    name: str
    value: Chars
    path: str
    line: int


def directives(units: Units, name: str, specifiers: Specifiers | None = None) -> list[Directive]:
    """Those that count: an empty value discards all before it."""
    found: list[Directive] = []
    for path, text in units:
        for section, chars, written in _lines_by_section(text, path):
            key, equals, __ = written.partition("=")
            if section != "Service" or not equals or key.strip() != name:
                continue
            if value := chars[skip_space(chars, len(key) + 1) :]:
                value = _with_specifiers(value, {**(specifiers or {}), "%": "%"})
                found.append(Directive(name, value, path, line_number(text, chars[0].start)))
            else:
                found.clear()
    return found


def unit_assignments(units: Units, specifiers: Specifiers | None = None) -> dict[str, Assignment]:
    """The last Environment= word for each variable."""
    assignments = {}
    for directive in directives(units, "Environment", specifiers):
        for word in split_words(directive.value, c_escapes=True):
            name, equals, __ = word.text.partition("=")
            if equals and VARIABLE_NAME.fullmatch(name) and not word.unclosed:
                value = tuple(char._replace(variable=name) for char in word.chars[len(name) + 1 :])
                start, end = word.written[0].start, word.written[-1].end
                in_quotes = word.chars[-1].end < end
                assignments[name] = Assignment(name, value, directive.path, start, end, in_quotes)
    return assignments


def set_unit_variable(text: str, path: str, name: str, value: str) -> str:
    escaped = re.sub(r'(["\\])', r"\\\1", value).replace("\n", "\\n").replace("\r", "\\r")
    escaped = re.sub(r"%(?![A-Za-z])", "%%", escaped)  # A specifier that we could not expand stays one.
    word = f'"{name}={escaped}"'
    if old := unit_assignments([(path, text)]).get(name):
        return apply_splices(text, [Splice(old.start, old.end, word)])
    service = [chars for section, chars, __ in _lines_by_section(text, path) if section == "Service"]
    if not service:
        return append_line(append_line(text, "[Service]"), f"Environment={word}")
    rest_of_line = _LINE.match(text, service[-1][-1].end)
    end = rest_of_line.end(1) if rest_of_line else len(text)
    newline = newline_of(text)
    blank_line = newline if text[:end].endswith("\\") else ""
    return apply_splices(text, [Splice(end, end, f"{blank_line}{newline}Environment={word}")])


@lru_cache(maxsize=16)  # each kind of directive, of each way to make a change, asks for the same few files
def _lines_by_section(text: str, path: str) -> Sequence[tuple[str, Chars, str]]:
    section, lines = "", []
    for chars in _joined_lines(text, path):
        while chars and chars[-1].text in " \t":
            chars.pop()
        if line := tuple(chars[skip_space(chars, 0) :]):
            if line[0].text == "[" and line[-1].text == "]":
                section = text_of(line[1:-1])
            lines.append((section, line, text_of(line)))
    return lines


def _joined_lines(text: str, path: str) -> Iterator[list[Char]]:
    """A final backslash joins the next line with a space. Comments are skipped, also between such lines."""
    check_size(text, path)
    pending: list[Char] = []
    for line in _LINE.finditer(text, len(split_bom(text)[0])):
        if line[1].lstrip(" \t").startswith(("#", ";")):
            continue
        pending += chars_of(text, path, *line.span(1))
        if (len(line[1]) - len(line[1].rstrip("\\"))) % 2:
            pending[-1] = pending[-1]._replace(text=" ", end=line.end())
        else:
            yield pending
            pending = []
    yield pending


def _with_specifiers(chars: Chars, specifiers: Specifiers) -> Chars:
    """Each character of an expansion has the place of the whole specifier."""
    result: list[Char] = []
    position = 0
    for found in re.finditer("%(.)", text_of(chars)):
        if found[1] in specifiers:
            written = chars[found.start() : found.end()]
            result += [*chars[position : found.start()], *(joined(written, each) for each in specifiers[found[1]])]
            position = found.end()
    return (*result, *chars[position:])
