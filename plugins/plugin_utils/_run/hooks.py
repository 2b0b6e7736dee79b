"""A host's three hooks: which files they are, and what has become of them."""

from __future__ import annotations

from collections.abc import Iterator

from .._common.findings import Code, Finding
from .._fleet.host import Host
from .._fleet.variables import Variables
from .task_files import path_of, read_task_file

BAD_HOOK = Code("hook_invalid", "error", "A hook's variable does not name a readable list of tasks.")
HOOK_UNMATCHED = Code("hook_unmatched", "warning", "`before_drain` has run on a node, and the hooks after it have not.")

HOOKS = ("before_drain", "before_uncordon", "after_release")


def file_of(variables: Variables, hook: str) -> str:
    return path_of(variables, f"{hook}_tasks")


def checked_files(variables: Variables) -> dict[str, str]:
    for hook in HOOKS:
        read_task_file(variables, f"{hook}_tasks", BAD_HOOK)
    return {hook: path for hook in HOOKS if (path := file_of(variables, hook))}


def is_cleared(host: Host, hook: str) -> bool:
    return not file_of(host.variables, hook) or host.hooks.get(hook) == "passed"


def needs_before_drain(host: Host) -> bool:
    """A node that an earlier run has taken out is past that point. A gate might well be shut because of it."""
    return host.earlier is None or (host.restarts and host.drains and not (host.seen and host.seen.cordoned))


def unmatched(host: Host) -> Iterator[Finding]:
    """A node that still has our mark needs no warning: the next run finishes it."""
    if host.hooks.get("before_drain") != "passed" or (host.seen and host.seen.marked):
        return
    if missed := [hook for hook in HOOKS[1:] if file_of(host.variables, hook) and hook not in host.hooks]:
        yield HOOK_UNMATCHED.finding(
            f"The before_drain tasks have run for this node, and not those of {' or '.join(missed)}.",
            "If they took it out of something, such as a load balancer, run again or put it back yourself.",
        )
