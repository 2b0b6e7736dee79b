"""A parsed YAML or JSON document in which each value knows its place in the text."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

MAX_DEPTH = 100
MAX_VALUES = 200_000  # An alias counts as everything that it stands for.
MAX_EXPANSION = 100  # Values for each one that is written. Go's YAML library has such a limit too.


@dataclass(eq=False)
class Node:
    kind: Literal["scalar", "map", "list", "alias"]
    start: int
    end: int
    value: Any = None
    spelling: str = ""  # A scalar before it is given a type: `0x10`, `False`.
    style: str = ""  # A scalar's quote or block indicator; "flow" for a collection in brackets.
    anchor: str | None = None
    entries: list[Entry] = field(default_factory=list)
    target: Node | None = None  # What an alias stands for.
    aliases: list[Node] = field(default_factory=list)
    size: int = 1
    height: int = 0
    characters: int = 0  # Of its scalars, with aliases followed.

    @property
    def resolved(self) -> Node:
        return self.target or self

    @property
    def is_block(self) -> bool:
        return self.kind in ("map", "list") and self.style != "flow"

    def walk(self) -> Iterator[Node]:
        """This node and those written inside it; aliases are not followed."""
        yield self
        for entry in self.entries:
            yield from entry.walk()

    def members(self) -> dict[str, Entry]:
        """The entry that counts for each key of a map. In Go's YAML the later one wins, merged or not."""
        members: dict[str, Entry] = {}
        for entry in self.resolved.entries:
            if entry.is_merge:
                members.update(entry.merged_members())
            else:
                members[entry.name] = entry
        return members


@dataclass(eq=False)
class Entry:
    """A key with its value, or an item of a list."""

    start: int
    indicator_end: int  # Just after the colon or the dash.
    key: Node | None
    value: Node

    @property
    def end(self) -> int:
        return max(self.value.end, self.indicator_end)

    @property
    def name(self) -> str:
        key = self.key.resolved.value if self.key else None
        if isinstance(key, bool):
            return "true" if key else "false"
        return "null" if key is None else str(key)

    @property
    def is_merge(self) -> bool:
        return self.key is not None and self.key.value == "<<" and not self.key.style

    def merge_sources(self) -> list[Node]:
        source = self.value.resolved
        return [item.value.resolved for item in source.entries] if source.kind == "list" else [source]

    def merged_members(self) -> dict[str, Entry]:
        return {name: entry for source in reversed(self.merge_sources()) for name, entry in source.members().items()}

    def walk(self) -> Iterator[Node]:
        if self.key:
            yield from self.key.walk()
        yield from self.value.walk()


def plain_data(node: Node, as_text: bool = False) -> Any:
    """Fresh dicts and lists, so that two users of an anchor share nothing."""
    node = node.resolved
    if node.kind == "map":
        return {name: plain_data(entry.value, as_text) for name, entry in node.members().items()}
    if node.kind == "list":
        return [plain_data(entry.value, as_text) for entry in node.entries]
    return node.spelling if as_text and node.value is not None else node.value


def identical(left: Any, right: Any) -> bool:
    """Equality in which 1, 1.0 and true differ, and NaN equals itself."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(identical(item, right[key]) for key, item in left.items())
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(identical, left, right))
    if isinstance(left, float) and isinstance(right, float):
        return repr(left) == repr(right)
    return type(left) is type(right) and left == right
