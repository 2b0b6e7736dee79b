"""The options `mode`, `owner` and `group`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from .._common.errors import CpuManagerError
from .._common.numbers import is_whole
from .._common.wording import shown
from .._node.protocol import Permissions

PERMISSIONS_SPEC: dict[str, dict[str, Any]] = {
    "mode": {"type": "raw"},
    "owner": {"type": "str"},
    "group": {"type": "str"},
}

_WHO = {"u": 0o700, "g": 0o070, "o": 0o007, "a": 0o777}
_WHAT = {"r": 0o444, "w": 0o222, "x": 0o111}


def permissions_in(options: Mapping[str, Any]) -> Permissions:
    permissions: Permissions = {}
    if options.get("mode") not in (None, ""):
        permissions["mode"] = _mode(options["mode"])
    if options.get("owner"):
        permissions["owner"] = options["owner"]
    if options.get("group"):
        permissions["group"] = options["group"]
    return permissions


def _mode(value: Any) -> int:
    """YAML makes a number of an unquoted 0644. An unquoted 644 is another number, which nobody means."""
    text = str(value).strip()
    if is_whole(value) and 0 <= value <= 0o777 and value & 0o400:
        return value
    if isinstance(value, str) and re.fullmatch(r"(0o?)?[0-7]{3}", text):
        return int(text, 8)
    clauses = re.findall(r"([ugoa]+)=([rwx]*)", text)
    if ",".join(map("=".join, clauses)) == text and _bits("".join(who for who, __ in clauses), _WHO) == 0o777:
        mode = 0
        for who, what in clauses:
            mode = mode & ~_bits(who, _WHO) | _bits(who, _WHO) & _bits(what, _WHAT)
        return mode
    raise CpuManagerError(f"`mode` cannot be {shown(value)}.", 'Give it whole and quoted, as "0640" or "u=rw,g=r,o=".')


def _bits(letters: str, masks: Mapping[str, int]) -> int:
    bits = 0
    for letter in letters:
        bits |= masks[letter]
    return bits
