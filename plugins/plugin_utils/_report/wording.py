"""How names, figures and settings are spelled, alike in the terminal and on the page."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

ANSWERS = {True: "yes", False: "NO", None: "cannot tell"}
QUESTIONS = {
    "now": "now",
    "after_reboot": "after reboot",
    "with_settings": "with settings",
    "on_version": "on version",
}
CAPACITY_VERDICTS = {"fits": "fits", "does_not_fit": "does not fit", "unknown": "cannot tell"}

_NUMBER = re.compile(r"([0-9]{1,18})")
_SHORTEST_RANGE = 3


def printable(text: str) -> str:
    """Spell out whatever a terminal would obey or hide: escapes, line breaks, direction marks, stray surrogates."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def spaced(name: str) -> str:
    return name.replace("_", " ")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def cpu_amount(millicores: int | None) -> str:
    """In CPUs: 3500 is `3.5`."""
    if millicores is None:
        return "unknown"
    return f"{millicores / 1000:.3f}".rstrip("0").rstrip(".")


def flat_settings(settings: Mapping[str, Any]) -> dict[str, str]:
    """Maps are opened up, as in `kubeReserved.cpu`, so that a change to one key reads as one."""
    flat = {}
    for name, value in settings.items():
        if isinstance(value, Mapping):
            flat.update({f"{name}.{key}": _value_text(item) for key, item in value.items()})
        else:
            flat[name] = _value_text(value)
    return dict(sorted(flat.items()))


def settings_text(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in flat_settings(settings).items()) or "nothing"


def natural_order(name: str) -> list[tuple[int, str]]:
    """A sort key that puts w2 before w10."""
    return [(int(part) if index % 2 else 0, part) for index, part in enumerate(_NUMBER.split(name))]


def host_list(hosts: Iterable[str], width: int | None = None) -> str:
    """`w[1:40], gpu1`, with ranges as an inventory writes them. Names past `width` are counted, never cut."""
    terms = _host_terms(set(hosts))
    shown: list[str] = []
    length = 0
    for text, __ in terms:
        length += len(text) + len(", ")
        if shown and width is not None and length > width:
            break
        shown.append(text)
    left_out = sum(count for __, count in terms[len(shown) :])
    return ", ".join(shown) + (f" and {left_out} more" if left_out else "")


def _value_text(value: Any) -> str:
    return value if isinstance(value, str) and value else json.dumps(value, sort_keys=True, default=str)


def _host_terms(hosts: set[str]) -> list[tuple[str, int]]:
    """Each name or range, with the number of hosts that it stands for."""
    # In `w7.dc1` the number that counts hosts is not the last, so each name joins its largest family.
    families: dict[tuple[str, str], int] = defaultdict(int)
    for host in hosts:
        for prefix, __, suffix in _splits(host):
            families[prefix, suffix] += 1

    terms = []
    numbers: dict[tuple[str, str], list[str]] = defaultdict(list)
    for host in hosts:
        split = max(_splits(host), key=lambda split: families[split[0], split[2]], default=None)
        if split is None:
            terms.append((host, host, 1))
        else:
            numbers[split[0], split[2]].append(split[1])

    for (prefix, suffix), members in numbers.items():
        for run in _runs(members):
            names = [f"{prefix}{number}{suffix}" for number in run]
            if len(run) >= _SHORTEST_RANGE:
                terms.append((names[0], f"{prefix}[{run[0]}:{run[-1]}]{suffix}", len(run)))
            else:
                terms.extend((name, name, 1) for name in names)
    return [(text, count) for __, text, count in sorted(terms, key=lambda term: natural_order(term[0]))]


def _splits(host: str) -> Iterator[tuple[str, str, str]]:
    for match in _NUMBER.finditer(host):
        yield host[: match.start()], match.group(), host[match.end() :]


def _runs(numbers: list[str]) -> list[list[str]]:
    """Consecutive numbers that are padded alike."""
    runs: list[list[str]] = []
    for number in sorted(numbers, key=lambda number: (len(number), number)):
        if runs and number == str(int(runs[-1][-1]) + 1).zfill(len(runs[-1][0])):
            runs[-1].append(number)
        else:
            runs.append([number])
    return runs
