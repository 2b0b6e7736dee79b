"""Taking a wave out of service, once the live cluster agrees."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..._cluster import cordon
from ..._cluster.baseline import remember
from ..._cluster.client import concurrently
from ..._cluster.drain import clear_completed
from ..._cluster.drain import drain as drain_nodes
from ..._cluster.static_pods import wait_for_static_pods
from ..._cluster.waiting import ticking
from ..._common.errors import CpuManagerError
from ..._common.findings import Code, Finding
from ..._common.wording import some
from ..._fleet.capacity import accept_capacity, check_live_wave, drain_options, plan_options
from ..._fleet.context import Context
from ..._fleet.host import Host
from ..._fleet.locking import confirm_lock, hold_lock_for
from ..._planning.interface import PlanOptions
from ..failures import UNFINISHED
from ..hooks import is_cleared, needs_before_drain
from ..limits import within_limits
from ..resuming import baseline_for
from ..trail import write_events
from .release import reading_back
from .survey import require_surveyed

NO_LONGER_SURE = Code("capacity_plan_outdated", "error", "The live cluster no longer proves that the next wave fits.")
NOT_WAITED_FOR = Code("terminating_pod_skipped", "warning", "The drain did not wait for a pod stuck in terminating.")


def drain(context: Context) -> None:
    require_surveyed(context)
    hosts = [] if context.halted else within_limits(context, context.hosts("planned"))
    if not hosts or context.task.check_mode:
        return
    api, variables, tick = context.api, context.variables, context.tick
    check_wave_ahead(context, hosts)
    if untold := [host.name for host in hosts if needs_before_drain(host) and not is_cleared(host, "before_drain")]:
        raise CpuManagerError(f"The before_drain tasks have not run for {some(untold)}.", "Run again.", UNFINISHED)

    # A kubelet that an interrupted run left down can neither answer nor end a pod.
    alive = [host for host in hosts if host.restarts and not host.planned.before.is_down]
    for host in alive:
        wait_for_static_pods(api, host.node_name, variables.verify_timeout, tick, host.planned.before.static_pods)
    for host in hosts:
        if platform := context.platform_of(host):
            platform.before_cordon(context, host)
    _cordon(context, hosts, alive)
    write_events(context)  # now, since the drain may take long

    if names := [host.node_name for host in alive if host.drains]:
        drained = drain_nodes(api, names, drain_options(variables), tick, context.task.environment())
        context.result["evicted"] = drained.evicted
        context.note(_passed_over(node, pods) for node, pods in drained.terminating.items() if pods)
    elif variables.clear_completed:
        context.result["cleared"] = {host.node_name: clear_completed(api, host.node_name) for host in alive}
    for host in hosts:
        host.advance("drained")
    # The transaction may wait for a start, and for a second one on its way back.
    hold_lock_for(context, max(2 * host.variables.start_timeout + host.variables.reconnect_timeout for host in hosts))


def _passed_over(node: str, pods: Sequence[str]) -> Finding:
    message = f"The drain did not wait for {some(pods)}, stuck in terminating."
    return NOT_WAITED_FOR.finding(message, "Find out which finalizer or volume holds that.", node)


def _cordon(context: Context, hosts: Sequence[Host], alive: Sequence[Host]) -> None:
    api, stored = context.api, {}
    now = remember(api, [host.node_name for host in hosts])
    for host in hosts:
        pods = now.of_node(host.node_name)
        if host.earlier:
            pods = host.earlier.pods.resumed(pods) if host.earlier.pods.pods or host.earlier.pods.workloads else pods
        host.baseline = pods.drained() if host.drains and host in alive else pods
        first = host.earlier or baseline_for(host.latest.snapshot.journal, context.operation.undoes, pods)
        stored[host.name] = replace(first, pods=host.baseline).to_json()

    confirm_lock(context)
    for host in hosts:
        host.advance("cordoned")  # first: a write whose answer is lost may have been made
    context.result["changed"] = True
    with reading_back(context, hosts):
        concurrently(lambda host: cordon.cordon(api, host.node_name, host.drains, stored[host.name]), hosts)


def check_wave_ahead(context: Context, hosts: Sequence[Host]) -> None:
    """Against the live cluster."""
    context.tick("checking the wave")
    run = context.run
    if not run.operation.is_playbook:
        return
    number = next(index for index, wave in enumerate(run.waves) if hosts[0].name in wave)
    if strays := [host.name for host in hosts if host.name not in run.waves[number]]:
        message = f"The play's batch has {', '.join(strays)} beside the planned wave {number + 1}."
        raise CpuManagerError(message, "Take `hosts` and `serial` from the lookup nodeops.cpu_manager.run.", UNFINISHED)
    if number == 0 and not any(host.hooks for host in hosts):
        return  # the plan has only just been made
    for name in run.waves[number - 1] if number else ():
        if (earlier := context.host(name)) and earlier.stage != "done":
            message = f"Ansible dropped {name} from the play before it was released."
            raise CpuManagerError(message, "Correct the error shown above, and run again.", UNFINISHED)
    ahead = {node for wave in (run.capacity.waves[number:] if run.capacity else ()) for node in wave.nodes}
    changes = {name: change for name, change in run.node_changes.items() if name in ahead}
    names = [host.node_name for host in hosts]
    with ticking(context.tick, f"checking wave {number + 1} against the live cluster"):
        check = check_live_wave(context, names, changes, _options_before_wave(context, number))
    findings = check.findings
    remedy = "Run the same command again: it plans from the cluster as it is now."
    if check.verdict == "unknown" and run.capacity and run.capacity.verdict == "fits":
        message = f"The plan fitted, but for wave {number + 1} that can no longer be shown."
        findings += (NO_LONGER_SURE.finding(message, remedy),)
    elif check.postponed:
        message = f"Since the plan was made, wave {number + 1} has come to hold more than one node in doubt."
        findings += (NO_LONGER_SURE.finding(message, remedy),)
    accept_capacity(context, findings)


def _options_before_wave(context: Context, number: int) -> PlanOptions:
    """The nodes of the earlier waves pin by their new settings now."""
    run, options = context.run, plan_options(context)
    changed = (node for wave in (run.capacity.waves[:number] if run.capacity else ()) for node in wave.nodes)
    pinned = {**options.pinned, **{node: run.node_changes[node].pinning for node in changed}}
    return replace(options, pinned={node: pinning for node, pinning in pinned.items() if pinning})
