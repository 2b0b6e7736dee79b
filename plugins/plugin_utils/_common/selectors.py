"""Label selectors, and finding the few among thousands that match a pod."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

_Item = TypeVar("_Item")

LABEL_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
COMPARISONS = ("Gt", "Lt", "SemverGt", "SemverLt", "SemverEq")  # For node selectors and tolerations.

_INTEGER = re.compile(r"[-+]?[0-9]{1,19}")
_SEMVER = re.compile(r"v?([0-9]{1,19})(?:\.([0-9]{1,19})(?:\.([0-9]{1,19})(?:-([\w.-]{1,63}))?(?:\+[\w.-]+)?)?)?", re.A)


class Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...]

    def accepts(self, value: str | None) -> bool:
        if self.operator in ("In", "NotIn"):
            return (value in self.values) == (self.operator == "In")
        if self.operator in ("Exists", "DoesNotExist"):
            return (value is not None) == (self.operator == "Exists")
        parse = _semantic_version if self.operator.startswith("Semver") else _integer
        found, bound = parse(value or ""), parse(self.values[0] if self.values else "")
        if found is None or bound is None:
            return False
        return {"Gt": found > bound, "Lt": found < bound, "Eq": found == bound}.get(self.operator[-2:], False)


def _integer(text: str) -> tuple[Any, ...] | None:
    return (int(text),) if _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63 else None


def _semantic_version(text: str) -> tuple[Any, ...] | None:
    """Sorts as versions do: a pre-release before its release, and in it numbers before words."""
    match = _SEMVER.fullmatch(text.strip())
    if not match:
        return None
    parts = match[4].split(".") if match[4] else []
    pre_release = [(0, int(part)) if part.isdigit() else (1, part) for part in parts]
    return *(int(number or 0) for number in match.group(1, 2, 3)), not pre_release, pre_release


Selector = tuple[Requirement, ...]
NOTHING: Selector = (Requirement("", "In", ()),)


def from_labels(labels: Mapping[str, str] | None) -> Selector:
    return tuple(Requirement(key, "In", (value,)) for key, value in sorted((labels or {}).items()))


def from_expressions(expressions: Iterable[Mapping[str, Any]] | None) -> Selector:
    return tuple(Requirement(raw["key"], raw["operator"], tuple(raw.get("values") or ())) for raw in expressions or ())


def parse_selector(raw: Mapping[str, Any] | None) -> Selector:
    """A missing selector matches nothing, an empty one everything."""
    if raw is None:
        return NOTHING
    return from_labels(raw.get("matchLabels")) + from_expressions(raw.get("matchExpressions"))


def matches(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all(requirement.accepts(labels.get(requirement.key)) for requirement in selector)


class SelectorIndex(Generic[_Item]):
    """Files each selector under one label that it needs, so that a pod is tried against few of them."""

    def __init__(self) -> None:
        self._by_label: dict[tuple[str | None, str, str], list[tuple[Selector, _Item]]] = {}
        self._unfiled: dict[str | None, list[tuple[Selector, _Item]]] = {}

    def add(self, namespace: str | None, selector: Selector, item: _Item) -> None:
        """A namespace of None stands for all of them."""
        needed = [requirement for requirement in selector if requirement.operator == "In"]
        if not needed:
            self._unfiled.setdefault(namespace, []).append((selector, item))
            return
        rarest = min(needed, key=lambda requirement: self._filed_under(namespace, requirement))
        for value in set(rarest.values):
            self._by_label.setdefault((namespace, rarest.key, value), []).append((selector, item))

    def matching(self, namespace: str, labels: Mapping[str, str]) -> Iterator[_Item]:
        for scope in (namespace, None):
            candidates = list(self._unfiled.get(scope, ()))
            for key, value in labels.items():
                candidates += self._by_label.get((scope, key, value), ())
            yield from (item for selector, item in candidates if matches(selector, labels))

    def _filed_under(self, namespace: str | None, requirement: Requirement) -> int:
        return sum(len(self._by_label.get((namespace, requirement.key, value), ())) for value in requirement.values)
