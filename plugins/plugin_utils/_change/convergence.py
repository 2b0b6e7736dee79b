"""Does a node run with what the inventory asks?"""

from __future__ import annotations

from .._common.findings import Code, Finding
from .._common.wording import shown
from .._kubelet.settings import Settings, needed_changes
from .plan import Change

NOT_CONVERGED = Code("not_converged", "info", "The node differs from the settings that are given for it.")


def not_converged(differences: str, required: bool) -> Finding:
    message = f"The node is not as asked: {differences}."
    return NOT_CONVERGED.finding(message, "Run `rollout` on it.", severity="error" if required else None)


def unmet(change: Change) -> str:
    """Empty if the files, the machine and the running process are all as asked."""
    before, running = change.before, change.before.running
    if in_files := _differences(before.settings, change.requested):
        return in_files
    if change.writes or change.switches:
        places = [*change.paths, *(switch.get("path", "the kubelet container") for switch in change.switches)]
        return f"{', '.join(map(str, places))} would change"
    if before.is_down:
        return "its kubelet is down"
    in_process = _differences(running.settings, change.requested) if running else ""
    return in_process and f"in the running kubelet {in_process}"


def _differences(now: Settings, asked: Settings) -> str:
    return "; ".join(
        f"{name} is {shown(now[name]) if name in now else 'unset'}, and is to "
        + ("be unset" if asked.get(name) is None else f"have {shown(asked[name])}")
        for name in needed_changes(now, asked)
    )
