"""OpenShift 3.10 and 3.11: each node moves to a node group that has the settings. The waves are ours."""

from __future__ import annotations

import time
from functools import cache, partial

from ..._change.plan import require_start
from ..._cluster.nodes import read_node
from ..._cluster.objects import annotations_of
from ..._cluster.waiting import poll
from ..._common.checks import CHECK_FAILED, CheckResult
from ..._common.errors import CpuManagerError, Refused
from ..._common.findings import Code
from ..._node.reading import Reading
from ..._run.step import Step
from ..._run.store import Host
from .flavor import OpenShift3
from .group_moves import Move, plan_move, plan_move_back
from .node_groups import NodeGroup, create_group, find_group, read_group

SYNC_TIMEOUT = Code("sync_pod_timeout", "error", "OpenShift 3's sync pod did not take up the node's group in time.")

MD5_ANNOTATION = "node.openshift.io/md5sum"
_LEAST_STEADY_SECONDS = 1


def plan(step: Step, pending: list[Host]) -> bool:
    """A node that has the settings only in its own file is added to `pending`: the sync pod would undo them."""
    read, find = cache(partial(read_group, step.api)), cache(partial(find_group, step.api))
    for host in step.hosts("planned", "done"):
        if not isinstance(host.planned.before.flavor, OpenShift3):
            continue
        try:
            undoes = step.run.playbook == "rollback"
            move = plan_move_back(host.planned, read) if undoes else plan_move(host.planned, read, find)
            if move:
                _accept(step, host, move)
        except CpuManagerError as error:
            raise Refused(error.findings(host.node)) from None
        if host.stage == "done" and host.planned.alters_node:
            host.stage, host.status = "planned", "planned"
            pending.append(host)
    return False


def _accept(step: Step, host: Host, move: Move) -> None:
    if move.change is not host.planned:
        host.findings = [finding for finding in host.findings if finding not in host.planned.findings]
        host.change = require_start(move.change, host.variables.allow_unknown)
        host.findings += host.change.findings
        host.restarts = host.restarts or host.change.alters_node
    step.store.save(_key(host), (move.group, move.md5))


def before_wave(step: Step, hosts: list[Host]) -> None:
    groups = {target[0].name: target[0] for host in hosts if (target := _target(step, host))}
    for group in groups.values():
        if create_group(step.api, group):
            step.result["changed"] = True


def after_apply(step: Step, hosts: list[Host]) -> None:
    """The sync pod starts anew under the new name and may end the kubelet once. That must be over before the proof."""
    for host in hosts:
        if (target := _target(step, host)) and _wait_for_sync_pod(step, host, *target):
            _wait_for_steady_kubelet(step, host)


def _key(host: Host) -> str:
    return f"node-group-of-{host.node_name}"


def _target(step: Step, host: Host) -> tuple[NodeGroup, str] | None:
    return step.store.load(_key(host))


def _wait_for_sync_pod(step: Step, host: Host, group: NodeGroup, md5: str) -> bool:
    def told() -> str | None:
        return annotations_of(read_node(step.api, host.node_name)).get(MD5_ANNOTATION)

    def look() -> str | None:
        return None if told() in (md5, None) else f"waiting for the sync pod on {host.node_name} to read {group.name}"

    timeout = host.variables.verify_timeout
    if not poll(look, timeout, step.tick):
        late = SYNC_TIMEOUT.finding(
            f"After {timeout} s the Node's {MD5_ANNOTATION} is not {md5}, that of the node group {group.name}.",
            "Read the log of the node's sync pod in openshift-node, and run the same command again.",
        )
        step.fail_host(host, [late])
        return False
    if told() is None:
        host.checks.append(
            CheckResult("node group", "not_checked", f"no sync pod has set {MD5_ANNOTATION} on the Node")
        )
    else:
        host.checks.append(CheckResult("node group", "passed", f"the sync pod has read {group.name}"))
    return True


def _wait_for_steady_kubelet(step: Step, host: Host) -> None:
    session, steady_seconds = step.session(host), max(host.variables.stable_seconds, _LEAST_STEADY_SECONDS)
    first_seen: dict[tuple[int, ...], float] = {}

    def look() -> str | None:
        reading = host.reading = session.study(lambda now: now)
        if _has_started(reading) and reading.process:
            since = first_seen.setdefault(tuple(reading.process["identity"]), time.monotonic())
            if time.monotonic() - since >= steady_seconds:
                return None
        return f"waiting for the kubelet on {host.node_name} to keep running"

    if not poll(look, host.variables.start_timeout + steady_seconds, step.tick):
        host.must_undo = True
        message = "The kubelet did not keep running after the sync pod had read the node group."
        step.fail_host(host, [CHECK_FAILED.finding(message, "Read its own error.")])


def _has_started(reading: Reading) -> bool:
    made = reading.snapshot.raw["socket_made"]
    return reading.process is not None and not reading.is_down and (not made or made >= reading.process["started"])
