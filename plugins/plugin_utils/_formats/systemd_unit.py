"""One unit file or drop-in on its own. `service_command` reads a whole service, environment files included."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._kubelet.flags import settings_from_flags
from .._kubelet.settings import Settings
from .argument_variables import DEFAULT_VARIABLE, argument_words, check_name, evident_variable
from .exec_start import Expansion, expand_exec_start
from .text import not_editable
from .unit_syntax import directives, set_unit_variable, unit_assignments
from .word_edits import Texts, append_words, extend_variable, patch_words
from .words import Word


def read_settings(text: str, path: str, variable: str | None = None) -> Settings:
    return settings_from_flags([word.text for word in _words(text, path, variable)])


def patch_text(text: str, path: str, patch: Mapping[str, Any], variable: str | None = None) -> str:
    """New flags go into `variable`; by default into the file's extra arguments, or to the end of its ExecStart."""
    return patch_words(
        {path: text},
        patch,
        lambda texts: _words(texts[path], path, variable),
        lambda texts, flags: _add(texts[path], path, flags, variable),
    )[path]


def _expansion(text: str, path: str) -> Expansion | None:
    units = [(path, text)]
    return expand_exec_start(units, unit_assignments(units)) if directives(units, "ExecStart") else None


def _words(text: str, path: str, variable: str | None) -> list[Word]:
    expansion = _expansion(text, path)
    return expansion.words if expansion else argument_words(unit_assignments([(path, text)]), variable)


def _add(text: str, path: str, flags: list[str], variable: str | None) -> Texts:
    assignments = unit_assignments([(path, text)])
    expansion = _expansion(text, path)
    if expansion and not variable and not (DEFAULT_VARIABLE in assignments and DEFAULT_VARIABLE in expansion.variables):
        return append_words({path: text}, expansion.last_written, flags)
    name = variable or evident_variable(assignments, path)
    check_name(name)
    if expansion and name not in expansion.variables:
        cause = f"ExecStart does not take arguments from ${name}"
        raise not_editable(path, None, cause, "Name a variable that it uses, or leave out `variable`.")
    return extend_variable(
        {path: text}, assignments.get(name), flags, lambda value: {path: set_unit_variable(text, path, name, value)}
    )
