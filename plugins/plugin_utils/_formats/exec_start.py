"""Expands ExecStart= into the arguments that the program gets."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from .shell_wrapper import NotOneCommand, script_index, script_words
from .text import malformed, not_editable, over_limit
from .unit_syntax import Directive, Specifiers, Units, directives
from .words import Assignment, Char, Chars, Word, joined, split_words

MAX_EXPANDED_CHARACTERS = 1024 * 1024

_SUBSTITUTION = re.compile(r"\$\$|\$\{([^}:]*)\}")
_WHOLE_WORD_IN_SCRIPT = re.compile(r"(?<!\S)\$\$?\{?([A-Za-z_]\w*)\}?(?!\S)")


@dataclass(frozen=True)
class Expansion:
    words: list[Word]
    variables: list[str]  # Those that are split into words.
    last_written: Word  # New flags can follow it.


def expand_exec_start(
    units: Units, assignments: Mapping[str, Assignment], specifiers: Specifiers | None = None
) -> Expansion:
    directive = _only_exec_start(units, specifiers)
    written = split_words(directive.value, c_escapes=True)
    if not written or written[-1].unclosed:
        raise malformed(directive.path, directive.line, "a quote in ExecStart is never closed")
    if any(len(word.written) == 1 and word.text == ";" for word in written):
        raise not_editable(directive.path, directive.line, "ExecStart holds several commands")
    program, *arguments = written
    prefixes = program.text[: len(program.text) - len(program.text.lstrip("-@:+!"))]
    if "@" in prefixes:
        del arguments[:1]  # The name that the process sees, which is not an argument.
    values = _Values(assignments, directive)
    words = [replace(program, chars=program.chars[len(prefixes) :])]
    variables = []
    for word in arguments:
        if ":" in prefixes:
            words.append(word)
        elif word.text.startswith("$") and not word.text.startswith(("${", "$$")):
            variables.append(word.text[1:])
            words += split_words(values.of(word.text[1:]))
        else:
            words.append(replace(word, chars=_substituted(word, values)))
    index = script_index([word.text for word in words])
    if index is None:
        return Expansion(words, list(dict.fromkeys(variables)), written[-1])
    return _through_shell(words[index], values, directive)


def _only_exec_start(units: Units, specifiers: Specifiers | None) -> Directive:
    found = directives(units, "ExecStart", specifiers)
    if not found:
        raise malformed(units[0][0] if units else "the unit", None, "the unit has no ExecStart")
    if len(found) > 1:
        raise malformed(
            found[1].path,
            found[1].line,
            "this is a second ExecStart, with which systemd does not start a service",
            "Put an empty `ExecStart=` line before it.",
        )
    return found[0]


class _Values:
    def __init__(self, assignments: Mapping[str, Assignment], directive: Directive) -> None:
        self.assignments = assignments
        self.directive = directive
        self.characters = 0

    def of(self, name: str) -> Chars:
        value = self.assignments[name].value if name in self.assignments else ()
        self.characters += len(value)
        if self.characters > MAX_EXPANDED_CHARACTERS:
            cause = f"ExecStart expands to more than {MAX_EXPANDED_CHARACTERS} characters"
            raise over_limit(self.directive.path, self.directive.line, cause)
        return value


def _substituted(word: Word, values: _Values) -> Chars:
    chars: list[Char] = []
    position = 0
    for found in _SUBSTITUTION.finditer(word.text):
        chars += word.chars[position : found.start()]
        chars += [joined(word.chars[found.start() : found.end()], "$")] if found[0] == "$$" else values.of(found[1])
        position = found.end()
    return (*chars, *word.chars[position:])


def _through_shell(script: Word, values: _Values, directive: Directive) -> Expansion:
    try:
        words, written = script_words(script.chars, values.of)
    except NotOneCommand as error:
        raise not_editable(
            directive.path,
            directive.line,
            f"ExecStart runs a shell script with {error}, so we cannot tell which arguments the kubelet gets",
            "Start the kubelet directly from ExecStart, and move other commands to ExecStartPre.",
        ) from None
    unexpanded = " ".join(word.text for word in split_words(script.written, c_escapes=True))
    return Expansion(words, list(dict.fromkeys(_WHOLE_WORD_IN_SCRIPT.findall(unexpanded))), written[-1])
