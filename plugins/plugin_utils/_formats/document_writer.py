"""Adds, replaces and deletes one entry of a YAML or JSON document, in the style of the text around it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from .document_tree import Entry, Node
from .text import Splice, line_break, line_start, newline_of, starts_line
from .yaml_scalars import spell

_COMMA = re.compile(r"(?:\s|#[^\r\n]*(?![^\r\n]))*(,)")
_SPACES = re.compile(r"[ \t]*")
_PLAIN_IN_BRACKETS = re.compile(r"[\w.+~-]+")


@dataclass(frozen=True)
class Verbatim:
    """YAML that is written as it stands, such as an alias."""

    text: str


MERGE_KEY = Verbatim("<<")


def copy_of(node: Node) -> Any:
    """Data that writes as `node` does. `0x10` stays `0x10`, since RKE passes the spelling on."""
    node = node.resolved
    if node.kind == "map":
        return {name: copy_of(entry.value) for name, entry in node.members().items()}
    if node.kind == "list":
        return [copy_of(entry.value) for entry in node.entries]
    if not isinstance(node.value, str) and _PLAIN_IN_BRACKETS.fullmatch(node.spelling):
        return Verbatim(node.spelling)
    return node.value


def _has_entries(value: Any) -> bool:
    return isinstance(value, dict | list) and bool(value)


class Writer:
    def __init__(self, text: str, root: Node | None, is_json: bool) -> None:
        self.text = text
        self.newline = newline_of(text)
        first = root.entries[0] if root and root.entries else None
        # JSON with a stray comma or a comment is read as YAML, and should still look like JSON.
        self.is_json = is_json or bool(root and not root.is_block and first and first.key and first.key.style == '"')
        is_compact = self.is_json and first is not None and first.value.start == first.indicator_end
        self.comma, self.colon = (",", ":") if is_compact else (", ", ": ")
        self.json_indent = self._margin(first.start) if first else "  "
        self.map_indent = self._usual_indent(root, "map")
        self.list_indent = self._usual_indent(root, "list")

    def inline(self, value: Any, quote: str = "", in_block: bool = False) -> str:
        if isinstance(value, Verbatim):
            return value.text
        if isinstance(value, dict):
            pairs = (self.inline(key) + self.colon + self.inline(item) for key, item in value.items())
            return "{" + self.comma.join(pairs) + "}"
        if isinstance(value, list):
            return "[" + self.comma.join(self.inline(item) for item in value) + "]"
        return spell(value, '"' if self.is_json else quote, in_block)

    def block_lines(self, value: dict[Any, Any] | list[Any], quote: str = "") -> list[str]:
        lines = []
        if isinstance(value, list):
            for item in value:
                first, *rest = (
                    self.block_lines(item) if _has_entries(item) else [self.inline(item, quote, in_block=True)]
                )
                lines += [f"- {first}", *(f"  {line}" for line in rest)]
            return lines
        for key, item in value.items():
            if _has_entries(item):
                lines += [f"{self.inline(key)}:", *self._nested_lines(item)]
            else:
                lines.append(f"{self.inline(key)}: {self.inline(item, in_block=True)}")
        return lines

    def replace(self, parent: Node, entry: Entry, value: Any) -> list[Splice]:
        old = entry.value
        anchor = f"&{old.anchor} " if old.anchor else ""
        if old.is_block and parent.is_block:
            return self._replace_block(entry, anchor, value)
        if parent.is_block and parent.kind == "map" and _has_entries(value):
            end, __ = line_break(self.text, entry.end)
            lines = "".join(self._next_line(entry) + line for line in self._nested_lines(value))
            return [Splice(entry.indicator_end, entry.end, f" {anchor}".rstrip()), Splice(end, end, lines)]
        if parent.is_block:
            written = anchor + self.inline(value, old.style, in_block=True)
        else:
            written = anchor + self._in_brackets(value, entry, old.style)
        if old.start == old.end:
            has_indicator = self.text[entry.indicator_end - 1] in ":-"
            written = (" " if has_indicator else ": ") + written
        return [Splice(old.start, old.end, written)]

    def insert(self, parent: Node, index: int, addition: dict[Any, Any] | list[Any]) -> list[Splice]:
        """Put the one key or item of `addition` at `index`."""
        if not parent.entries:
            return [Splice(parent.end - 1, parent.end - 1, self._first_in_brackets(parent, addition))]
        at_end = index == len(parent.entries)
        neighbour = parent.entries[-1 if at_end else index]
        if not parent.is_block:
            return self._insert_in_brackets(parent, neighbour, at_end, addition)
        next_line = self._next_line(neighbour)
        written = next_line.join(self.block_lines(addition, neighbour.value.style))
        end, __ = line_break(self.text, neighbour.end)
        # A line after a `|` text that ends the file would add a newline to that text.
        if at_end and end < len(self.text):
            return [Splice(end, end, next_line + written)]
        return [Splice(neighbour.start, neighbour.start, written + next_line)]

    def delete(self, parent: Node, entry: Entry) -> list[Splice]:
        """A block must keep at least one entry, unless it is the whole document."""
        if not parent.is_block:
            return self._delete_in_brackets(parent, entry)
        if starts_line(self.text, entry.start) or entry is parent.entries[-1]:
            return [self._whole_lines(entry.start, entry.end)]
        return [Splice(entry.start, parent.entries[parent.entries.index(entry) + 1].start)]

    def _replace_block(self, entry: Entry, anchor: str, value: Any) -> list[Splice]:
        """Leaves an empty collection, for the next step to fill."""
        old = entry.value
        written = anchor + self.inline(type(value)() if _has_entries(value) else value)
        if not starts_line(self.text, old.entries[0].start):
            return [Splice(old.start, old.end, written)]
        splices = [Splice(entry.indicator_end, entry.indicator_end, " " + written)]
        if old.start < old.entries[0].start:
            properties = re.compile(r"(?:[ \t]*[&!]\S*)*").match(self.text, old.start)
            splices.append(Splice(old.start, properties.end() if properties else old.start))
        return splices + [self._whole_lines(child.start, child.end) for child in old.entries]

    def _first_in_brackets(self, parent: Node, addition: dict[Any, Any] | list[Any]) -> str:
        if not (self.is_json and self.json_indent):
            return self.inline(addition)[1:-1]
        return self._indented_json(addition, self._margin(parent.start))[1:-1]

    def _insert_in_brackets(self, parent: Node, neighbour: Entry, at_end: bool, addition: Any) -> list[Splice]:
        if isinstance(addition, dict):
            ((key, value),) = addition.items()
            written = self.inline(key) + self.colon + self._in_brackets(value, neighbour)
        else:
            written = self._in_brackets(addition[0], neighbour, neighbour.value.style)
        next_line = self.newline + self._margin(neighbour.start)
        one_per_line = starts_line(self.text, neighbour.start)
        separator = "," + next_line if one_per_line else self.comma
        if not at_end:
            return [Splice(neighbour.start, neighbour.start, written + separator)]
        comma = _COMMA.match(self.text, neighbour.end)
        end, __ = line_break(self.text, comma.end() if comma else neighbour.end)
        if not one_per_line or end >= parent.end:
            return [Splice(neighbour.end, neighbour.end, self._after(neighbour) + separator + written)]
        if comma:
            return [Splice(end, end, next_line + written + ",")]
        return [
            Splice(neighbour.end, neighbour.end, self._after(neighbour) + ","),
            Splice(end, end, next_line + written),
        ]

    def _after(self, entry: Entry) -> str:
        return " " if self.text[entry.end - 1] == ":" else ""

    def _delete_in_brackets(self, parent: Node, entry: Entry) -> list[Splice]:
        comma = _COMMA.match(self.text, entry.end)
        end = comma.end() if comma else entry.end
        if len(parent.entries) == 1 and not self.text[end : parent.end - 1].strip():
            opening = len(self.text[: entry.start].rstrip())
            if self.text[opening - 1] in "[{":
                return [Splice(opening, parent.end - 1)]
        splices = []
        if not comma and len(parent.entries) > 1:
            previous = parent.entries[-2]
            if comma_before := _COMMA.match(self.text, previous.end):
                if not self.text[comma_before.end() : entry.start].strip():
                    return [Splice(comma_before.start(1), end, self._after(previous))]
                splices.append(Splice(*comma_before.span(1)))
        rest_of_line = self.text[end : line_break(self.text, end)[0]]
        if starts_line(self.text, entry.start) and not rest_of_line.strip():
            return [*splices, self._whole_lines(entry.start, end)]
        return [*splices, Splice(entry.start, end + len(rest_of_line) - len(rest_of_line.lstrip()))]

    def _in_brackets(self, value: Any, beside: Entry, quote: str = "") -> str:
        if self.is_json and self.json_indent and _has_entries(value) and starts_line(self.text, beside.start):
            return self._indented_json(value, self._margin(beside.start))
        return self.inline(value, quote)

    def _indented_json(self, value: Any, margin: str) -> str:
        if not _has_entries(value):
            return self.inline(value)
        inner = margin + self.json_indent
        if isinstance(value, dict):
            lines = [f"{self.inline(key)}: {self._indented_json(item, inner)}" for key, item in value.items()]
        else:
            lines = [self._indented_json(item, inner) for item in value]
        opener, closer = "{}" if isinstance(value, dict) else "[]"
        return opener + ",".join(self.newline + inner + line for line in lines) + self.newline + margin + closer

    def _nested_lines(self, value: dict[Any, Any] | list[Any]) -> list[str]:
        indent = self.map_indent if isinstance(value, dict) else self.list_indent
        return [" " * indent + line for line in self.block_lines(value)]

    def _whole_lines(self, start: int, end: int) -> Splice:
        return Splice(line_start(self.text, start), line_break(self.text, end)[1])

    def _next_line(self, entry: Entry) -> str:
        return self.newline + " " * self._column(entry.start)

    def _column(self, offset: int) -> int:
        return offset - line_start(self.text, offset)

    def _margin(self, offset: int) -> str:
        margin = _SPACES.match(self.text, line_start(self.text, offset))
        return margin[0] if margin else ""

    def _usual_indent(self, root: Node | None, kind: str) -> int:
        for node in root.walk() if root and root.is_block else ():
            for entry in node.entries:
                if entry.key and entry.value.kind == kind and entry.value.is_block:
                    return self._column(entry.value.entries[0].start) - self._column(entry.start)
        return 2
