"""Nodes that the operator passes over. Each also uses up one of the pool's maxUnavailable."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from ..._cluster.client import Json
from ..._cluster.nodes import is_cordoned, is_ready, name_of
from ..._cluster.objects import condition, epoch
from ..._common.findings import Code, Finding
from ..._common.wording import some
from .change import outlook_differences
from .drop_ins import outlook_of
from .machine_config import Outlook
from .pool import POOL_UNSETTLED, Pool, failure_on, machine_state
from .prediction import NodeView

NODE_DOWN = Code("pool_node_down", "error", "The operator passes over a node that is down, so it was not rolled back.")

_LONGEST_REBOOT = 20 * 60  # seconds; a large server's firmware takes many minutes
_TROUBLES = {"DiskPressure": "short of disk", "NetworkUnavailable": "without network"}
_BRING_BACK = "Bring each back (over SSH, `repair` shows why a kubelet is down), or delete its Node."


def why_unavailable(node: Json) -> str | None:
    troubles = [told for kind, told in _TROUBLES.items() if condition(node, kind).get("status", "False") != "False"]
    if not is_ready(node):
        return "not Ready"
    return troubles[0] if troubles else "cordoned" if is_cordoned(node) else None


def down_nodes(nodes: Iterable[Json], now: float) -> dict[str, str]:
    """Why each is unavailable, without those that the operator is draining or rebooting."""
    return {name_of(node): why for node in nodes if (why := why_unavailable(node)) and not _is_under_way(node, now)}


def listed(down: Mapping[str, str]) -> str:
    return some([f"{name} ({why})" for name, why in down.items()])


def no_room(pool: Pool, down: Mapping[str, str], nodes: Iterable[NodeView], wanted: Outlook) -> Iterator[Finding]:
    """Without room the operator begins no node, which does no harm if the others have no need to change."""
    healthy = (node for node in nodes if node.name not in down)
    waiting = [node.name for node in healthy if outlook_differences(node.booted, wanted, "", "") or _is_begun(node.raw)]
    if waiting and len(down) >= pool.width:
        # The control plane could lose its quorum.
        widen = "" if pool.name == "master" else f" Or set spec.maxUnavailable to {len(down) + 1} in the pool."
        yield POOL_UNSETTLED.finding(
            f"The maxUnavailable of the pool {pool.name}, {pool.width}, is used up by {listed(down)}. "
            f"The operator would not begin {some(waiting)}.",
            _BRING_BACK + widen,
        )


def no_kernel_arguments(pool: Pool, down: Mapping[str, str], wanted: Outlook) -> Iterator[Finding]:
    """The node tuning operator writes them only once TuneD on every node of the pool has worked out the same."""
    silent = {name_of(node): "not Ready" for node in pool.nodes if name_of(node) in down and not is_ready(node)}
    if silent and wanted.isolates_otherwise(outlook_of(pool.rendered)):
        yield POOL_UNSETTLED.finding(
            f"The profile's CPU lists need new kernel arguments, on which all nodes of the pool {pool.name} must "
            f"agree. No answer would come from {listed(silent)}.",
            _BRING_BACK,
        )


def left_behind(down: Mapping[str, str]) -> Iterator[Finding]:
    for name, why in down.items():
        yield NODE_DOWN.finding(
            f"{name} is {why}, so the operator has passed it over, and it is not verified. The other nodes are back.",
            f"{_BRING_BACK} The operator then takes it back too; run `rollback` again to verify that.",
            name,
        )


def _is_begun(node: Json) -> bool:
    return machine_state(node, "currentConfig") != machine_state(node, "desiredConfig")


def _is_under_way(node: Json, now: float) -> bool:
    if not _is_begun(node) or failure_on(node):
        return False
    return is_ready(node) or now - (epoch(condition(node, "Ready").get("lastTransitionTime")) or 0) < _LONGEST_REBOOT
