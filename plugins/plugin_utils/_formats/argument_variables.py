"""Which variables of a file hold the kubelet's arguments, when no ExecStart is at hand to say so."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping

from .._common.errors import CpuManagerError
from .text import not_editable
from .words import VARIABLE_NAME, Assignment, Word, split_words

DEFAULT_VARIABLE = "KUBELET_EXTRA_ARGS"

_OTHER_PROGRAM = re.compile(r"PROXY|API|SCHEDULER|CONTROLLER|ETCD|DOCKER|CRIO|CONTAINERD|FLANNEL|RKT")
_ARGUMENTS = re.compile(r"(ARGS|OPTS|OPTIONS|FLAGS)$")


def check_name(name: str) -> None:
    if not VARIABLE_NAME.fullmatch(name):
        raise CpuManagerError(
            f"{name!r} is not the name of a variable.", f"Give a name such as {DEFAULT_VARIABLE}, without a `$`."
        )


def argument_words(assignments: Mapping[str, Assignment], variable: str | None) -> list[Word]:
    """In the order of the file, but with the extra arguments last, where units put them."""
    words = []
    for name in sorted(assignments, key=lambda name: name == DEFAULT_VARIABLE):
        found = split_words(assignments[name].value)
        has_flags = any(word.text.startswith("-") for word in found)
        if name == variable or (_may_be_kubelets(name) and (has_flags or _ARGUMENTS.search(name))):
            words += found
    return words


def evident_variable(names: Collection[str], path: str) -> str:
    """Where new flags go."""
    for name in (DEFAULT_VARIABLE, "KUBELET_ARGS"):
        if name in names:
            return name
    candidates = [name for name in names if _may_be_kubelets(name) and _ARGUMENTS.search(name)]
    candidates = [name for name in candidates if "KUBELET" in name] or candidates
    if len(candidates) > 1:
        cause = f"new flags could go into any of {', '.join(candidates)}"
        raise not_editable(path, None, cause, "Choose one with the option `variable`.")
    return candidates[0] if candidates else DEFAULT_VARIABLE


def _may_be_kubelets(name: str) -> bool:
    return "KUBELET" in name or not _OTHER_PROGRAM.search(name)
