"""What every editor shares: its errors, and changes to a text that keep its style."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

from .._common.errors import CpuManagerError
from .._common.findings import Code

MALFORMED = Code("file_malformed", "error", "A file is not valid in its format.")
OVER_LIMIT = Code("file_over_limit", "error", "A file is larger, deeper or has more aliases than we read.")
NOT_EDITABLE = Code("file_not_editable", "error", "A file is ambiguous, or an edit would change something else in it.")

BOM = "\ufeff"
MAX_CHARACTERS = 4 * 1024 * 1024
FALSE_SPACE = re.compile("[\u00a0\u2000-\u200b\u202f\u3000]")  # Comes with text that is pasted from a web page.


def place(path: str, line: int | None = None) -> str:
    return f"{path}, line {line}" if line else path


def malformed(path: str, line: int | None, cause: str, remedy: str = "") -> CpuManagerError:
    """`cause` never quotes the file, which may hold secrets."""
    return CpuManagerError(f"{place(path, line)}: {cause}.", remedy or "Correct the file and run again.", MALFORMED)


def over_limit(path: str, line: int | None, cause: str) -> CpuManagerError:
    return CpuManagerError(f"{place(path, line)}: {cause}.", "Check that this is the right file.", OVER_LIMIT)


def not_editable(path: str, line: int | None, cause: str, remedy: str = "") -> CpuManagerError:
    remedy = remedy or "Make this change by hand, or write that part of the file more plainly and run again."
    return CpuManagerError(f"{place(path, line)}: {cause}.", remedy, NOT_EDITABLE)


def false_space_cause(character: str) -> str:
    return f"U+{ord(character):04X} {unicodedata.name(character)} stands in for a space"


def check_text(text: str, path: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise over_limit(path, None, f"the file is longer than {MAX_CHARACTERS} characters")
    if "\0" in text:
        raise malformed(
            path,
            line_number(text, text.index("\0")),
            "the file holds NUL bytes, so it is UTF-16 or not text",
            "Save it as UTF-8 and run again.",
        )


@dataclass(frozen=True)
class Splice:
    """Put `text` in place of the characters from `start` up to `end`."""

    start: int
    end: int
    text: str = ""


def apply_splices(text: str, splices: Iterable[Splice]) -> str:
    pieces = []
    position = 0
    for splice in sorted(splices, key=lambda splice: (splice.start, splice.end)):
        pieces += [text[position : splice.start], splice.text]
        position = max(position, splice.end)
    return "".join(pieces) + text[position:]


def split_bom(text: str) -> tuple[str, str]:
    return (BOM, text[1:]) if text.startswith(BOM) else ("", text)


def newline_of(text: str) -> str:
    """The line ending that most lines have."""
    if "\n" not in text:
        return "\r" if "\r" in text else "\n"
    return "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"


def append_line(text: str, line: str) -> str:
    """A file without a final newline stays without one."""
    newline = newline_of(text)
    if text in ("", BOM) or text.endswith(("\n", "\r")):
        return text + line + newline
    return text + newline + line


def line_number(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def line_start(text: str, offset: int) -> int:
    start = text.rfind("\n", 0, offset) + 1
    return text.rfind("\r", start, offset) + 1 or start


_LINE_BREAK = re.compile(r"\r\n|\r|\n|\Z")


def line_break(text: str, offset: int) -> tuple[int, int]:
    """Where the line around `offset` ends, and where the next one starts."""
    found = _LINE_BREAK.search(text, offset)
    return found.span() if found else (len(text), len(text))


def starts_line(text: str, offset: int) -> bool:
    return not text[line_start(text, offset) : offset].strip()
