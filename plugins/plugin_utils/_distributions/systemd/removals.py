"""Does a unit's command delete a file? Many sites make the kubelet's unit remove the state before each start."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Sequence
from functools import lru_cache
from pathlib import PurePosixPath

from ..._formats.unit_syntax import directives
from ..._formats.words import split_words

_SHELLS = ("sh", "bash", "dash")
# What follows one of these may not run.
_CONDITION = re.compile(r"&&|\|\||#|\b(?:if|case|while|until|exit|exec)\b")


@lru_cache(maxsize=32)
def removes(
    units: tuple[tuple[str, str], ...], directive: str, path: str, specifiers: tuple[tuple[str, str], ...] = ()
) -> bool:
    """True only if it always does: to take a conditional `rm` for granted would predict a start that fails."""
    commands = (
        [word.text for word in split_words(each.value, c_escapes=True)]
        for each in directives(units, directive, dict(specifiers))
    )
    return any(_command_removes(words, path) for words in commands)


def _command_removes(words: Sequence[str], path: str) -> bool:
    program = posixpath.basename(words[0].lstrip("-+!:")) if words else ""
    if program in _SHELLS and len(words) > 2 and re.fullmatch(r"-[a-z]*c", words[1]):
        return any(_shell_removes(line, path) for line in re.split(r"[;\n]", _CONDITION.split(words[2])[0]))
    return program == "rm" and path in map(posixpath.normpath, words[1:])  # systemd expands no wildcard


def _shell_removes(line: str, path: str) -> bool:
    try:
        program, *arguments = shlex.split(line)
    except ValueError:  # an open quote, or nothing
        return False
    has_quotes = bool(re.search(r"""["'\\]""", line))
    patterns = [argument for argument in arguments if argument.startswith("/")]
    found = path in patterns or (not has_quotes and any(map(PurePosixPath(path).match, patterns)))
    return posixpath.basename(program) == "rm" and found
