"""An environment file, by the rules of systemd's EnvironmentFile=.

systemd itself stumbles over two Windows habits: it ignores an assignment right after a byte order mark, and
does not continue a line that ends in a backslash and CRLF. `literal` reads those as it does. Without it they
are read as they were meant.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from .._kubelet.flags import settings_from_flags
from .._kubelet.settings import Settings
from .argument_variables import argument_words, check_name, evident_variable
from .text import Splice, append_line, apply_splices, line_number, newline_of, not_editable, split_bom
from .word_edits import Texts, extend_variable, patch_words
from .words import VARIABLE_NAME, Assignment, Char, Word, chars_of, check_size, split_words, text_of

_UNNAMED = "the environment file"
_LINE_HEAD = re.compile(r"[ \t\r\n]*(?:(?P<comment>[#;][^\r\n]*)|(?P<name>[^\r\n][^=\r\n]*)(?P<equals>=)?|\Z)")
_ASSIGNMENT_NEXT = re.compile(r"\n[ \t]*[A-Za-z_]\w*[ \t]*=")
_BLANKS = re.compile(r"[ \t]*")


def read_variables(text: str, path: str = _UNNAMED, literal: bool = False) -> dict[str, str]:
    return {name: text_of(found.value) for name, found in read_assignments(text, path, literal).items()}


def read_assignments(text: str, path: str, literal: bool = False) -> dict[str, Assignment]:
    """The last assignment of each variable. systemd skips lines that are not one, `export A=b` among them."""
    check_size(text, path)
    assignments = {}
    position = 0 if literal else len(split_bom(text)[0])
    while position < len(text) and (head := _LINE_HEAD.match(text, position)):
        position = head.end()
        if head["comment"] and _ends_in_backslash(head["comment"]) and _ASSIGNMENT_NEXT.match(text, position):
            raise not_editable(
                path,
                line_number(text, position),
                "a comment ends in a backslash, which hides the next line from systemd before version 254 only",
                "Remove the backslash, or comment out the next line too.",
            )
        if head["equals"]:
            name = head["name"].rstrip(" \t")
            assignment = _Value(text, path, literal).read(name, position)
            position = assignment.end
            if VARIABLE_NAME.fullmatch(name):
                assignments[name] = assignment
    return assignments


def set_variable(text: str, name: str, value: str, path: str = _UNNAMED, literal: bool = False) -> str:
    check_name(name)
    before = read_variables(text, path, literal)
    if before.get(name) == value:
        return text
    old = read_assignments(text, path, literal).get(name)
    if old:
        written = _quoted(value, text[old.start : old.end][:1])
        edited = apply_splices(text, [Splice(old.start, old.end, written)])
    else:
        continued = _ends_in_backslash(text.removesuffix(newline_of(text)))
        edited = append_line(text + newline_of(text) * continued, f"{name}={_quoted(value, '')}")
    if read_variables(edited, path, literal) != {**before, name: value}:
        raise not_editable(
            path, None, f"{name} cannot be set without changing another variable; look for an open quote"
        )
    return edited


def read_settings(text: str, path: str, variable: str | None = None) -> Settings:
    return settings_from_flags([word.text for word in argument_words(read_assignments(text, path), variable)])


def patch_text(text: str, path: str, patch: Mapping[str, Any], variable: str | None = None) -> str:
    """A flag is changed in the variable that holds it. New flags go into `variable`."""

    def read(texts: Texts) -> list[Word]:
        return argument_words(read_assignments(texts[path], path), variable)

    def add(texts: Texts, flags: list[str]) -> Texts:
        assignments = read_assignments(texts[path], path)
        name = variable or evident_variable(assignments, path)
        return extend_variable(
            texts, assignments.get(name), flags, lambda value: {path: set_variable(texts[path], name, value, path)}
        )

    return patch_words({path: text}, patch, read, add)[path]


def _ends_in_backslash(line: str) -> bool:
    return (len(line) - len(line.rstrip("\\"))) % 2 == 1


def _quoted(value: str, old_quote: str) -> str:
    if old_quote == "'" and not re.search(r"['\\]", value):
        return f"'{value}'"
    if old_quote != '"' and re.fullmatch(r"[\w./:][\w./:,-]*", value):
        return value
    return '"' + re.sub(r'(["\\`$])', r"\\\1", value) + '"'


class _Value:
    """Quoted parts, then at most one bare part, in which quotes and `#` are ordinary characters."""

    def __init__(self, text: str, path: str, literal: bool) -> None:
        self.text = text
        self.path = path
        self.continuation = re.compile(r"\\\n" if literal else r"\\\r?\n")
        self.chars: list[Char] = []

    def read(self, name: str, start: int) -> Assignment:
        end = start
        position = self._skip_blanks(start)
        while self.text.startswith(("'", '"'), position):
            start = position if end == start else start
            end = self._quoted_part(position)
            position = self._skip_blanks(end)
        quoted_length = len(self.chars)
        if position < len(self.text) and self.text[position] not in "\r\n":
            start = position if end == start else start
            end = self._bare_part(position)
        bare = text_of(self.chars[quoted_length:])
        value = tuple(char._replace(variable=name) for char in self.chars)
        takes_spaces = not bare or len(split_words(value)) > 1
        return Assignment(name, value, self.path, start, end, takes_spaces, bool(re.search(r"(^|\s)#", bare)))

    def _quoted_part(self, position: int) -> int:
        quote = self.text[position]
        position += 1
        while position < len(self.text) and self.text[position] != quote:
            if quote == "'" or self.text[position] != "\\":
                position = self._take(position, 1)
            elif continued := self.continuation.match(self.text, position):
                position = continued.end()
            elif self.text.startswith(('"', "\\", "`", "$"), position + 1):
                position = self._take_escaped(position)
            elif position + 1 == len(self.text):
                position += 1
            else:
                position = self._take(position, 2)
        return min(position + 1, len(self.text))

    def _bare_part(self, position: int) -> int:
        end, length = position, len(self.chars)
        while position < len(self.text) and self.text[position] not in "\r\n":
            is_blank = self.text[position] in " \t"
            if self.text[position] != "\\":
                position = self._take(position, 1)
            elif continued := self.continuation.match(self.text, position):
                position = continued.end()
            elif self.text[position + 1 : position + 2] in ("", "\r"):
                position = min(position + 2, len(self.text))
            else:
                position = self._take_escaped(position)
            if not is_blank:
                end, length = position, len(self.chars)
        del self.chars[length:]
        return end

    def _take(self, position: int, count: int) -> int:
        end = min(position + count, len(self.text))
        self.chars += chars_of(self.text, self.path, position, end)
        return end

    def _take_escaped(self, position: int) -> int:
        self.chars.append(Char(self.text[position + 1], self.path, position, position + 2))
        return position + 2

    def _skip_blanks(self, position: int) -> int:
        blanks = _BLANKS.match(self.text, position)
        return blanks.end() if blanks else position
