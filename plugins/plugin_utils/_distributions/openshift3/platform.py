"""OpenShift 3.10 and 3.11: each node moves to a node group that has the settings. The waves are ours."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, partial

from ..._change.plan import require_start
from ..._cluster.nodes import read_node
from ..._cluster.objects import annotations_of
from ..._cluster.waiting import poll
from ..._common.checks import CHECK_FAILED, CheckResult
from ..._common.errors import CpuManagerError, Refused
from ..._common.findings import Code
from ..._fleet.context import Context
from ..._fleet.host import Host
from ..._fleet.platform import Platform
from ..._node.reading import Reading
from .flavor import OpenShift3
from .group_moves import Move, plan_move, plan_move_back
from .node_groups import NodeGroup, create_group, find_group, read_group

SYNC_TIMEOUT = Code("sync_pod_timeout", "error", "OpenShift 3's sync pod did not take up the node's group in time.")

MD5_ANNOTATION = "node.openshift.io/md5sum"
_LEAST_STEADY_SECONDS = 1


@dataclass(frozen=True)
class NodeGroups(Platform):
    name = "openshift3"

    # By Node name: its group, and what the sync pod puts on the Node once it has read that.
    targets: Mapping[str, tuple[NodeGroup, str]] = field(default_factory=dict)

    def plan(self, context: Context) -> bool:
        """A node that has the settings only in its own file is planned too: the sync pod would undo them."""
        read, find = cache(partial(read_group, context.api)), cache(partial(find_group, context.api))
        targets = {}
        for host in context.hosts("planned", "unchanged"):
            if not isinstance(host.planned.before.flavor, OpenShift3):
                continue
            try:
                undoes = context.operation.undoes
                move = plan_move_back(host.planned, read) if undoes else plan_move(host.planned, read, find)
                if move:
                    _accept(host, move)
                    targets[host.node_name] = move.group, move.md5
            except CpuManagerError as error:
                raise Refused(error.findings(host.node)) from None
            if host.planned.alters_node:
                host.decide(has_work=True)
        NodeGroups(targets).keep(context)
        return False

    def before_cordon(self, context: Context, host: Host) -> None:
        if (target := self.targets.get(host.node_name)) and create_group(context.api, target[0]):
            context.result["changed"] = True

    def after_apply(self, context: Context, host: Host) -> None:
        """The sync pod starts anew under the new name and may end the kubelet once. The proof must come after that."""
        if (target := self.targets.get(host.node_name)) and _wait_for_sync_pod(context, host, *target):
            _wait_for_steady_kubelet(context, host)


def _accept(host: Host, move: Move) -> None:
    if move.change is not host.planned:
        host.findings = [finding for finding in host.findings if finding not in host.planned.findings]
        host.change = require_start(move.change, host.variables.allow_unknown)
        host.note(host.change.findings)
        host.restarts = host.restarts or host.change.alters_node


def _wait_for_sync_pod(context: Context, host: Host, group: NodeGroup, md5: str) -> bool:
    def told() -> str | None:
        return annotations_of(read_node(context.api, host.node_name)).get(MD5_ANNOTATION)

    def look() -> str | None:
        return None if told() in (md5, None) else f"waiting for the sync pod on {host.node_name} to read {group.name}"

    timeout = host.variables.verify_timeout
    if not poll(look, timeout, context.tick):
        late = SYNC_TIMEOUT.finding(
            f"After {timeout} s the Node's {MD5_ANNOTATION} is not {md5}, that of the node group {group.name}.",
            "Read the log of the node's sync pod in openshift-node, and run the same command again.",
        )
        context.fail_host(host, [late])
        return False
    if told() is None:
        result = CheckResult("node group", "not_checked", f"no sync pod has set {MD5_ANNOTATION} on the Node")
    else:
        result = CheckResult("node group", "passed", f"the sync pod has read {group.name}")
    host.checks[result.name] = result
    return True


def _wait_for_steady_kubelet(context: Context, host: Host) -> None:
    session, steady_seconds = context.session(host), max(host.variables.stable_seconds, _LEAST_STEADY_SECONDS)
    first_seen: dict[tuple[int, ...], float] = {}

    def look() -> str | None:
        reading = host.reading = host.started = session.study(lambda now: now)
        if _has_started(reading) and reading.process:
            since = first_seen.setdefault(tuple(reading.process["identity"]), context.world.clock.monotonic())
            if context.world.clock.monotonic() - since >= steady_seconds:
                return None
        return f"waiting for the kubelet on {host.node_name} to keep running"

    if not poll(look, host.variables.start_timeout + steady_seconds, context.tick):
        host.must_undo = True
        message = "The kubelet did not keep running after the sync pod had read the node group."
        context.fail_host(host, [CHECK_FAILED.finding(message, "Read its own error.")])


def _has_started(reading: Reading) -> bool:
    made = reading.snapshot.raw["socket_made"]
    return reading.process is not None and not reading.is_down and (not made or made >= reading.process["started"])
