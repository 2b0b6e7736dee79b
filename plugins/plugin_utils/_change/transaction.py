"""A change as the request that the node's transaction carries out."""

from __future__ import annotations

from collections.abc import Sequence

from .._node.protocol import ApplyRequest, Permissions, RunStamp
from .._node.reading import CPU_STATE, STATE_FILES
from .plan import Change


def apply_request(
    change: Change,
    transaction_id: str,
    purpose: str,
    *,
    start_timeout: float,
    stable_seconds: float,
    restart: bool = True,
    reload: bool = True,
    leave_stopped: bool = False,
    run: RunStamp | None = None,
    permissions: Permissions | None = None,
) -> ApplyRequest:
    """Without `restart` only files change. `rollback` may later undo the purposes "change" and "repair"."""
    before, flavor, snapshot = change.before, change.before.flavor, change.before.snapshot
    service = flavor.service(snapshot)
    # Before 1.26 a gate can turn the manager off, and then nothing writes the file.
    writes_state = change.after.effective.gate("CPUManager")
    sources = [*before.source_hashes(), *change.after.source_hashes(), *change.paths]
    return {
        "action": "apply",
        "id": transaction_id,
        "purpose": purpose,
        "settings": change.requested,
        "run": run,
        "service": service if restart else None,
        "reload": service if reload and flavor.needs_reload(snapshot, change.paths) else None,
        "inputs": {path: snapshot.sha256(path) for path in sources},
        "writes": [{"path": path, "text": text, "permissions": permissions or {}} for path, text in change.writes],
        "switches": list(change.switches),
        "states": [
            {
                "path": before.state_path(name),
                "sha256": snapshot.sha256(before.state_path(name)),
                "reset": name in change.resets,
                "restore": change.restores.get(name),
                "stops_old_kubelet": restart and not before.is_down and bool(before.verdict.reset_fixes),
            }
            for name in STATE_FILES
            if restart or name in change.resets
        ],
        "leave_stopped": leave_stopped,
        "watch": {
            "state_path": before.state_path(CPU_STATE) if writes_state else None,
            "start_timeout": start_timeout,
            "stable_seconds": stable_seconds,
            "allowed_exits": flavor.allowed_exits,
        },
    }


def reset_request(paths: Sequence[str], transaction_id: str) -> ApplyRequest:
    """Moves state files aside and does nothing else, so it also works on a host that has no kubelet."""
    return {
        "action": "apply",
        "id": transaction_id,
        "purpose": "reset",
        "settings": {},
        "run": None,
        "service": None,
        "reload": None,
        "watch": None,
        "inputs": {},
        "writes": [],
        "switches": [],
        "states": [{"path": path, "reset": True} for path in paths],
        "leave_stopped": True,
    }
