"""JSON text to a tree. YAML parsers refuse some JSON, such as escaped surrogate pairs."""

from __future__ import annotations

import json
import re

from .document_tree import MAX_DEPTH, MAX_VALUES, Entry, Node
from .text import line_number, over_limit

_SPACE = re.compile(r"[ \t\r\n]*")
_SCALAR = re.compile(r'"|-?[0-9]|true|false|null')
_DECODER = json.JSONDecoder()


def parse_json(text: str, path: str) -> Node | None:
    """None unless the text is a JSON object or array."""
    if not text.lstrip().startswith(("{", "[")):
        return None
    reader = _Reader(text, path)
    try:
        root = reader.node(0)
    except ValueError:
        return None
    return None if text[root.end :].strip() else root


class _Reader:
    def __init__(self, text: str, path: str) -> None:
        self.text = text
        self.path = path
        self.position = 0
        self.values = 0

    def node(self, depth: int) -> Node:
        start = self._skip_space()
        self.values += 1
        if depth > MAX_DEPTH:
            raise over_limit(self.path, line_number(self.text, start), f"values are nested more than {MAX_DEPTH} deep")
        if self.values > MAX_VALUES:
            raise over_limit(self.path, line_number(self.text, start), f"the file holds more than {MAX_VALUES} values")
        if self._take("{"):
            return self._fill(Node("map", start, start, style="flow"), "}", depth)
        if self._take("["):
            return self._fill(Node("list", start, start, style="flow"), "]", depth)
        if not _SCALAR.match(self.text, start):
            raise ValueError("expected a value")
        value, self.position = _DECODER.raw_decode(self.text, start)
        if isinstance(value, str):
            return Node("scalar", start, self.position, value, value, '"')
        return Node("scalar", start, self.position, value, self.text[start : self.position])

    def _fill(self, node: Node, closer: str, depth: int) -> Node:
        while not self._take(closer):
            if node.entries and not self._take(","):
                raise ValueError("expected a comma")
            first = self.node(depth + 1)
            if node.kind == "list":
                node.entries.append(Entry(first.start, first.start, None, first))
            elif isinstance(first.value, str) and self._take(":"):
                node.entries.append(Entry(first.start, self.position, first, self.node(depth + 1)))
            else:
                raise ValueError("expected a key")
        node.end = self.position
        return node

    def _take(self, character: str) -> bool:
        found = self.text.startswith(character, self._skip_space())
        self.position += found
        return found

    def _skip_space(self) -> int:
        space = _SPACE.match(self.text, self.position)
        self.position = space.end() if space else self.position
        return self.position
