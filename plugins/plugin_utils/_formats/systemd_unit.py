"""One unit file or drop-in on its own. `service_command` reads a whole service, environment files included."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._kubelet.flags import settings_from_flags
from .._kubelet.settings import Settings
from .argument_variables import DEFAULT_VARIABLE, argument_words, check_name, evident_variable
from .exec_start import Expansion, expand_exec_start
from .programs import ends_in_kubelet_arguments, is_in_snap, program_name
from .text import not_editable
from .unit_syntax import directives, set_unit_variable, unit_assignments
from .word_edits import Texts, append_words, extend_variable, patch_words
from .words import Word

# These programs start a kubelet, but stop at a flag that is meant for it.
_PLACE_OF_FLAGS = {
    "k3s": "Set `path` to /etc/rancher/k3s/config.yaml, or to a drop-in beside it.",
    "rke2": "Set `path` to /etc/rancher/rke2/config.yaml, or to a drop-in beside it.",
    "k0s": "Put the settings in a worker profile in k0s.yaml.",
}


def read_settings(text: str, path: str, variable: str | None = None) -> Settings:
    return settings_from_flags([word.text for word in _words(text, path, variable)])


def patch_text(text: str, path: str, patch: Mapping[str, Any], variable: str | None = None) -> str:
    """New flags go into `variable`; by default into the file's extra arguments, or to the end of its ExecStart."""
    _require_kubelet(text, path, variable)
    return patch_words(
        {path: text},
        patch,
        lambda texts: _words(texts[path], path, variable),
        lambda texts, flags: _add(texts[path], path, flags, variable),
    )[path]


def _require_kubelet(text: str, path: str, variable: str | None) -> None:
    expansion = _expansion(text, path)
    if expansion is None:
        return
    argv = [word.text for word in expansion.words]
    program = program_name(argv)
    # A script that gets the kubelet's variable, or one that the user names, is taken to pass it on.
    is_passed_on = (variable or _default_variable(text, path, expansion)) in expansion.variables
    if ends_in_kubelet_arguments(argv) or (is_passed_on and program not in _PLACE_OF_FLAGS and not is_in_snap(argv)):
        return
    raise not_editable(
        path,
        directives([(path, text)], "ExecStart")[0].line,
        f"ExecStart starts {program}, which we do not know to take the kubelet's flags",
        _PLACE_OF_FLAGS.get(program)
        or "Set `path` to the file that holds the kubelet's arguments, or to its configuration file. If the program"
        " passes a variable of this unit on to the kubelet, name it with `variable`.",
    )


def _default_variable(text: str, path: str, expansion: Expansion) -> str | None:
    is_in_use = DEFAULT_VARIABLE in unit_assignments([(path, text)]) and DEFAULT_VARIABLE in expansion.variables
    return DEFAULT_VARIABLE if is_in_use else None


def _expansion(text: str, path: str) -> Expansion | None:
    units = [(path, text)]
    return expand_exec_start(units, unit_assignments(units)) if directives(units, "ExecStart") else None


def _words(text: str, path: str, variable: str | None) -> list[Word]:
    expansion = _expansion(text, path)
    return expansion.words if expansion else argument_words(unit_assignments([(path, text)]), variable)


def _add(text: str, path: str, flags: list[str], variable: str | None) -> Texts:
    assignments = unit_assignments([(path, text)])
    expansion = _expansion(text, path)
    if expansion and not variable and not _default_variable(text, path, expansion):
        return append_words({path: text}, expansion.last_written, flags)
    name = variable or evident_variable(assignments, path)
    check_name(name)
    if expansion and name not in expansion.variables:
        cause = f"ExecStart does not take arguments from ${name}"
        raise not_editable(path, None, cause, "Name a variable that it uses, or leave out `variable`.")
    return extend_variable(
        {path: text}, assignments.get(name), flags, lambda value: {path: set_unit_variable(text, path, name, value)}
    )
