"""YAML text to a tree, read as Go's YAML library reads it. That library is a port of libyaml."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import yaml

from .document_tree import MAX_DEPTH, MAX_EXPANSION, MAX_VALUES, Entry, Node
from .text import FALSE_SPACE, MAX_CHARACTERS, false_space_cause, line_number, malformed, over_limit
from .yaml_scalars import typed

LOADER: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

# The parsers refuse bytes that are not UTF-8, so each is read as one private-use character.
_HIDE_BYTES = {0xDC80 + byte: 0x10FF00 + byte for byte in range(128)}
_SHOW_BYTES = {hidden: byte for byte, hidden in _HIDE_BYTES.items()}
_RAW_BYTE = re.compile("[\udc80-\udcff]")
_FORBIDDEN = re.compile("[^\t\n\r\x20-\x7e\x85\xa0-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_COLON = re.compile(r"(?:\s|#[^\r\n]*(?![^\r\n]))*:")
_BEFORE_DASH = re.compile(r"(?:\s|#[^\r\n]*|[&!]\S*)*")
_TYPED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}

# A parser's own words can quote the file, so we only recognise them.
_CAUSES = {
    "mapping values are not allowed": "a colon is out of place; check the indentation and the quotes",
    "could not find expected ':'": "a key lacks its colon, or the space after it",
    "cannot start any token": "a tab or another character that YAML does not allow here",
    "tab character": "a tab is used for indentation",
    "end of stream": "a quote is never closed",
    "document indicator": "a quote is never closed",
    "escape": "a backslash starts an unknown escape",
    "expected ',' or": "a comma or a closing bracket is missing",
    "expected key": "the indentation or the quotes do not fit the lines above",
    "expected <block end>": "the indentation or the quotes do not fit the lines above",
    "expected '-'": "the indentation does not fit the list above",
}


def parse_yaml(text: str, path: str) -> Node | None:
    """The first document, which is the only one that the kubelet, RKE and K3s read."""
    has_raw_bytes = bool(_RAW_BYTE.search(text))
    readable = text.translate(_HIDE_BYTES) if has_raw_bytes else text
    if forbidden := _FORBIDDEN.search(readable):
        cause = f"YAML does not allow the character U+{ord(forbidden[0]):04X}"
        raise malformed(path, line_number(text, forbidden.start()), cause)
    try:
        return _Builder(readable, path, has_raw_bytes).document()
    except yaml.MarkedYAMLError as error:
        if "depth" in (error.problem or ""):  # Newer versions of libyaml have a limit of their own.
            raise over_limit(path, None, f"values are nested more than {MAX_DEPTH} deep") from None
        cause = next((ours for theirs, ours in _CAUSES.items() if theirs in (error.problem or "")), "a syntax error")
        started_earlier = "simple key" in (error.context or "") or "quoted scalar" in (error.context or "")
        mark = error.context_mark if started_earlier else error.problem_mark
        line = mark.line + 1 if mark else None
        line, cause = _pasted_mistake(text, line or 1) or (line, cause)
        raise malformed(path, line, f"not valid YAML: {cause}") from None
    except (yaml.YAMLError, ValueError, OverflowError):
        raise malformed(path, None, "not valid YAML: an escape or a tag names no character") from None


def _pasted_mistake(text: str, error_line: int) -> tuple[int, str] | None:
    """The parser often trips one line after these."""
    first = 1 if text.startswith(("//", "/*")) else max(error_line - 1, 1)
    for number, line in enumerate(text.split("\n")[first - 1 : error_line], first):
        if line.startswith("```"):
            return number, "a Markdown code fence"
        if line.lstrip().startswith(("//", "/*")):
            return number, "JSON has no comments, and those of YAML start with #"
        if space := FALSE_SPACE.search(line.partition("#")[0]):
            return number, false_space_cause(space[0])
    return None


def _closes_collection(event: Any) -> bool:
    return isinstance(event, yaml.CollectionEndEvent)


class _Builder:
    def __init__(self, text: str, path: str, has_raw_bytes: bool) -> None:
        self.text = text
        self.path = path
        self.has_raw_bytes = has_raw_bytes
        self.events: Iterator[Any] = yaml.parse(text, LOADER)
        self.anchors: dict[str, Node] = {}
        self.unfinished: set[Node] = set()
        self.written = 0
        self.values = 0
        self.characters = 0

    def document(self) -> Node | None:
        next(self.events)
        if isinstance(next(self.events), yaml.StreamEndEvent):
            return None
        root = self._node(next(self.events), 0)
        next(self.events)
        # Go stops here without a word, and so drops the rest of a file whose first key is indented.
        if root.is_block and not re.match(r"(?:\s|#[^\r\n]*(?![^\r\n]))*(?:\Z|---|\.\.\.|%)", self.text[root.end :]):
            raise malformed(self.path, self._line(root), "this line is indented more than the lines after it")
        return root

    def _node(self, event: Any, depth: int) -> Node:
        if isinstance(event, yaml.AliasEvent):
            node = self._alias(event)
        elif isinstance(event, yaml.ScalarEvent):
            node = self._scalar(event)
        else:
            kind: Any = "map" if isinstance(event, yaml.MappingStartEvent) else "list"
            node = Node(kind, event.start_mark.index, event.end_mark.index, style="flow" if event.flow_style else "")
        self._count(node)
        if depth + node.height > MAX_DEPTH:
            raise over_limit(self.path, self._line(node), f"values are nested more than {MAX_DEPTH} deep")
        if node.kind != "alias" and event.anchor:
            node.anchor = event.anchor
            self.anchors[event.anchor] = node
        if node.kind in ("map", "list"):
            self._fill(node, depth)
        return node

    def _count(self, node: Node) -> None:
        self.written += 1
        self.values += node.size
        self.characters += node.characters
        if self.values > MAX_VALUES:
            limit = f"{MAX_VALUES} values"
        elif self.values > MAX_EXPANSION * self.written:
            limit = f"{MAX_EXPANSION} values for each one that is written"
        elif self.characters > MAX_CHARACTERS:
            limit = f"{MAX_CHARACTERS} characters"
        else:
            return
        cause = f"the file holds more than {limit}, counting what its aliases stand for"
        raise over_limit(self.path, self._line(node), cause)

    def _alias(self, event: Any) -> Node:
        node = Node("alias", event.start_mark.index, event.end_mark.index, target=self.anchors.get(event.anchor))
        if node.target is None:
            raise malformed(self.path, self._line(node), "an alias has no anchor before it")
        if node.target in self.unfinished:
            raise malformed(self.path, self._line(node), "an alias is inside its own anchor")
        node.size, node.height, node.characters = node.target.size, node.target.height, node.target.characters
        node.target.aliases.append(node)
        return node

    def _scalar(self, event: Any) -> Node:
        spelling = event.value.translate(_SHOW_BYTES) if self.has_raw_bytes else event.value
        is_typed = event.tag in _TYPED_TAGS or not (event.style or event.tag)
        value = typed(spelling) if is_typed else spelling
        node = Node("scalar", event.start_mark.index, event.end_mark.index, value, spelling, event.style or "")
        node.characters = len(spelling)
        if node.style in ("|", ">"):
            written = self.text[node.start : node.end]
            keeps_blank_lines = re.match(r"[^|>]*[|>]\d?\+", written)
            written = re.sub(r"(\r\n|\r|\n) *\Z", "", written) if keeps_blank_lines else written.rstrip(" \r\n")
            node.end = node.start + len(written)
        return node

    def _fill(self, node: Node, depth: int) -> None:
        self.unfinished.add(node)
        values_before, characters_before = self.values, self.characters
        while not _closes_collection(event := next(self.events)):
            child = self._node(event, depth + 1)
            entry = self._pair(child, depth) if node.kind == "map" else self._item(node, child)
            node.entries.append(entry)
            node.height = max(node.height, entry.value.height + 1)
        # The end event of a block lies after the comments that follow it.
        node.end = node.entries[-1].end if node.is_block else event.end_mark.index
        node.size += self.values - values_before
        node.characters = self.characters - characters_before
        self.unfinished.remove(node)

    def _pair(self, key: Node, depth: int) -> Entry:
        if key.resolved.kind != "scalar":
            cause = "a map or list is used as a key, as happens when a {{ placeholder }} was never filled in"
            raise malformed(self.path, self._line(key), cause)
        value = self._node(next(self.events), depth + 1)
        colon = _COLON.match(self.text, key.end)
        entry = Entry(key.start, colon.end() if colon else key.end, key, value)
        if value.start == value.end:
            value.start = value.end = entry.indicator_end
        if entry.is_merge and any(source.kind != "map" for source in entry.merge_sources()):
            raise malformed(self.path, self._line(key), "`<<` merges something that is not a map")
        return entry

    def _item(self, parent: Node, value: Node) -> Entry:
        if not parent.is_block:
            return Entry(value.start, value.start, None, value)
        gap = _BEFORE_DASH.match(self.text, parent.entries[-1].end if parent.entries else parent.start)
        dash = gap.end() if gap else value.start
        return Entry(dash, dash + 1, None, value)

    def _line(self, node: Node) -> int:
        return line_number(self.text, node.start)
