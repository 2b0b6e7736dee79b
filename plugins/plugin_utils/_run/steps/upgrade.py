"""Steps for a node in someone else's upgrade. Its cordon is the caller's, and so is a kubelet that is stopped."""

from __future__ import annotations

from dataclasses import replace

from ..._change.diff import diff_of
from ..._change.plan import Change, change_from, require_start
from ..._cluster.baseline import remember
from ..._cluster.client import Json
from ..._cluster.drain import must_leave, tolerates_cordon
from ..._cluster.nodes import NodeIndex, is_cordoned, name_of
from ..._cluster.objects import full_name
from ..._cluster.pods import controller_of, pods_on
from ..._common.errors import CpuManagerError
from ..._common.findings import Code, errors_in
from ..._common.wording import some
from ..._fleet.context import Context
from ..._fleet.host import Host
from ..._fleet.locking import confirm_lock
from ..._kubelet.version import Version
from ..._node.flavor import OWNED_ELSEWHERE, Edit
from ..._node.reading import Reading
from ..limits import within_max_nodes
from ..matching import needs_restart, node_of, platform_of
from ..reporting import findings_of
from . import apply as applying

NOT_DRAINED = Code("node_not_drained", "error", "The caller's drain has not emptied the node.")
STOP_FIRST = Code("stop_kubelet_first", "error", "The running kubelet writes a state that the next version refuses.")

_MOST_PODS_NAMED = 10


def admit(context: Context) -> None:
    """In place of the plan and the drain."""
    for host in context.hosts("surveyed"):
        node = node_of(host, NodeIndex(context.api.items("/api/v1/nodes")))
        host.node = name_of(node)
        change = host.planned
        # A stopped kubelet will read the files as they are.
        host.restarts = change.alters_node if is_stopped(change.before) else needs_restart(context.api, host)
        host.restarts = host.restarts or bool(change.before.snapshot.journal["interrupted"])
        host.decide(has_work=host.restarts)
        _ask_platform(context, host)
        if host.stage != "planned" or not within_max_nodes(context, host):
            continue
        if context.task.check_mode:
            context.result["changed"] = True  # the caller's drain has not run either, so it is not checked
            continue
        confirm_lock(context)
        if host.variables.drain:
            require_drained(node, pods_on(context.api, host.node_name))
        if platform := context.platform_of(host):
            platform.before_cordon(context, host)
        host.baseline = remember(context.api, [host.node_name])
        host.advance("drained")


def _ask_platform(context: Context, host: Host) -> None:
    platform = platform_of(context, [host])
    context.update_run(platform=platform)
    if platform and platform.plan(context) and host.restarts:
        raise CpuManagerError(
            f"On {host.planned.before.flavor.name} the platform changes its nodes itself.",
            "Run the `rollout` playbook before or after the upgrade.",
            OWNED_ELSEWHERE,
        )


def require_drained(node: Json, pods: list[Json]) -> None:
    remedy = "Drain the node first; or, to restart its kubelet under its pods, set cpu_manager_drain=false."
    # A controller puts a pod that tolerates the cordon straight back, so no drain gets rid of it.
    left = [full_name(pod) for pod in pods if must_leave(pod) and not (controller_of(pod) and tolerates_cordon(pod))]
    if left:
        raise CpuManagerError(f"{name_of(node)} still has {some(sorted(left), _MOST_PODS_NAMED)}.", remedy, NOT_DRAINED)
    if not is_cordoned(node):
        raise CpuManagerError(f"{name_of(node)} is not cordoned, so pods can arrive at any time.", remedy, NOT_DRAINED)


def apply(context: Context) -> None:
    for host in context.hosts("drained"):
        if is_stopped(host.planned.before):
            _transact(context, host, "change")
        else:
            applying.apply(context)
    _tell(context)


def guard(context: Context) -> None:
    """Needs no API server, and changes no setting."""
    host = context.add_host(Host(context.task.host))
    variables = host.variables = context.variables
    change = context.session(host).study(lambda reading: plan_guard(reading, variables.kubelet_version))
    host.reading = change.before
    host.change = change = require_start(change, variables.allow_unknown)
    host.note(change.findings)
    host.advance("surveyed")
    host.decide(has_work=bool(change.resets))
    context.result.update(changed=bool(change.resets), kubelet_version=str(change.before.inputs.version))
    if change.resets and not context.task.check_mode:
        if not is_stopped(change.before):
            # What starts now is the installed version, which may not be the one that was asked about.
            require_start(plan_guard(change.before.without_state(change.resets), None), variables.allow_unknown)
        _transact(context, host, "reset")
        if not host.failed and host.reading:
            _require_accepted(host.reading)
    elif change.resets and context.task.diff_mode:
        context.result["diff"] = diff_of(change)
    _tell(context)


def plan_guard(reading: Reading, version: Version | None) -> Change:
    """Without a version, that of the program which the node would start now."""
    return change_from(replace(reading, what_if_version=version), Edit(), {})


def is_stopped(reading: Reading) -> bool:
    """On purpose, as opposed to down for a fault. A kubelet that ends badly when it is stopped leaves `failed`."""
    unit = reading.snapshot.units.get(reading.flavor.service(reading.snapshot).get("unit", ""))
    state = unit["properties"].get("ActiveState") if unit else None
    has_crashed = reading.own_error is not None and replace(reading, what_if_version=None).verdict.starts is False
    return reading.process is None and (state == "inactive" or (state == "failed" and not has_crashed))


def _transact(context: Context, host: Host, purpose: str) -> None:
    applying.transact(context, host, purpose, leave_stopped=is_stopped(host.planned.before))
    if not host.failed:
        host.advance("applied")
        host.advance("done")


def _require_accepted(reading: Reading) -> None:
    if reading.verdict.starts is False:
        reasons = " ".join(finding.message for finding in errors_in(reading.verdict.findings))
        raise CpuManagerError(
            f"The state was reset, but kubelet {reading.inputs.version} would refuse the new one too: {reasons}",
            "Run the guard after the kubelet is stopped, or after the new version is installed.",
            STOP_FIRST,
        )


def _tell(context: Context) -> None:
    """The caller's play has no report of ours, and what the platform must be told cannot be left unsaid."""
    findings = [finding for host in context.hosts() for finding in findings_of(host, context.task.check_mode)]
    context.result["findings"] = [finding.as_dict() for finding in findings]
    for finding in findings:
        if finding.severity != "error":
            context.task.progress(f"{context.task.host}: {finding.severity}: {finding.message} {finding.remedy}")
