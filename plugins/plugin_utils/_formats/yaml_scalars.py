"""Scalars as Go's YAML library types them, and spellings that every YAML reader agrees on."""

from __future__ import annotations

import json
import re
from typing import Any

_WORDS: dict[str, Any] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"), True),
    **dict.fromkeys(("n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"), False),
    **dict.fromkeys((".nan", ".NaN", ".NAN"), float("nan")),
    **{sign + word: float(sign + "inf") for sign in ("", "+", "-") for word in (".inf", ".Inf", ".INF")},
}
_OCTAL = re.compile(r"[-+]?0[0-7]+")
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]*|0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_LONGEST_NUMBER = 300
_NEEDS_NO_QUOTES = re.compile(r"[A-Za-z][A-Za-z0-9_.,/=+-]*")
_NEEDS_ESCAPE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def typed(spelling: str) -> Any:
    """The value of an unquoted scalar. Unlike in PyYAML, `y` is true, `1e3` a number, and `1:30` or a date text."""
    if spelling in _WORDS:
        return _WORDS[spelling]
    if spelling[0] not in "+-.0123456789" or len(spelling) > _LONGEST_NUMBER:
        return spelling
    digits = spelling.replace("_", "")
    if _OCTAL.fullmatch(digits):
        return int(digits, 8)
    if _INTEGER.fullmatch(digits):
        return int(digits, 0)
    return float(digits) if _FLOAT.fullmatch(digits) else spelling


def spell(value: Any, quote: str = "", in_block: bool = False) -> str:
    """`quote` is the kind that the neighbours use. Text that starts with a digit is always quoted."""
    if not isinstance(value, str):
        return json.dumps(value)
    if quote == "'" and value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    is_plain = _NEEDS_NO_QUOTES.fullmatch(value) and value not in _WORDS and (in_block or "," not in value)
    if is_plain and quote != '"':
        return value
    return _NEEDS_ESCAPE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value, ensure_ascii=False))
