"""What an interrupted run has left on a Node, and what that means for this run."""

from __future__ import annotations

from .._change.plan import Change
from .._cluster.baseline import PodsBefore
from .._cluster.client import Json
from .._cluster.cordon import record_of
from .._cluster.nodes import name_of
from .._cluster.objects import epoch
from .._cluster.stored_baseline import StoredBaseline, stored_baseline
from .._common.findings import Code
from .._fleet.host import Host
from .._node.protocol import Journal, Record

ONLY_RELEASED = Code("only_released", "warning", "A run was cut off before it changed the node, so nothing is undone.")


def baseline_for(journal: Journal, undoes: bool, pods: PodsBefore) -> StoredBaseline:
    return StoredBaseline(undoes, _id_of(journal["last_change"]), _id_of(journal["last"]), pods)


def earlier_run(node: Json, journal: Journal) -> StoredBaseline | None:
    """None if no run has begun on this node without releasing it."""
    record = record_of(node)
    if record is None:
        return None
    if stored := stored_baseline(node):
        return stored

    # Release 0.1.0 and `node_drain` store only the time of their cordon.
    since, last = epoch(record.since) or 0, journal["last"]

    def id_at_cordon(transaction: Record | None) -> str | None:
        return _id_of(transaction) if transaction and transaction["begun_at"] < since else None

    undoes = last is not None and id_at_cordon(last) is None and last["purpose"] == "rollback"
    return StoredBaseline(
        undoes, id_at_cordon(journal["last_change"]), id_at_cordon(last), PodsBefore((name_of(node),))
    )


def release_instead_of_undoing(host: Host) -> None:
    """The way back from a run that never got to the node ends at its cordon, not at the change before it."""
    earlier, before = host.earlier, host.planned.before
    if earlier is None or earlier.undoes or not host.planned.alters_node or before.is_down:
        return
    if earlier.last_change == _id_of(before.snapshot.journal["last_change"]):
        released = ONLY_RELEASED.finding(
            "A run has cordoned this node and left no change on it, so the node is only released.",
            "To undo the change before that run too, run `rollback` again.",
        )
        host.findings = [finding for finding in host.findings if finding not in host.planned.findings] + [released]
        host.change = Change(before, before)


def _id_of(record: Record | None) -> str | None:
    return record["id"] if record else None
