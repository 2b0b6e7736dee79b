"""Taking a wave out of service, once the live cluster agrees."""

from __future__ import annotations

from ..._cluster import cordon
from ..._cluster.baseline import remember
from ..._cluster.client import concurrently
from ..._cluster.drain import clear_completed
from ..._cluster.drain import drain as drain_nodes
from ..._cluster.static_pods import wait_for_static_pods
from ..._cluster.waiting import ticking
from ..._common.errors import CpuManagerError
from ..._common.findings import Code
from ..._fleet.capacity import accept_capacity, drain_options, plan_options
from ..._planning import check_wave, read_cluster
from .. import platforms
from ..step import Step
from ..store import Host

WAVE_UNFINISHED = Code("wave_unfinished", "error", "A host dropped out of the play in the middle of its wave.")
NO_LONGER_SURE = Code("capacity_plan_outdated", "error", "The live cluster no longer proves that the next wave fits.")

_LOCK_MARGIN_SECONDS = 300


def drain(step: Step) -> None:
    require_preflight(step)
    hosts = step.hosts("planned")
    if step.halted or not hosts or step.action.check_mode:
        return
    api, variables = step.api, step.variables
    names = [host.node_name for host in hosts]
    step.tick("checking the wave")
    if step.run.playbook:
        _check_against_live_cluster(step, hosts)

    # A kubelet that an interrupted run left down can neither answer nor end a pod.
    alive = [host for host in hosts if host.restarts and not host.planned.before.is_down]
    for host in alive:
        wait_for_static_pods(api, host.node_name, variables.verify_timeout, step.tick, host.planned.before.static_pods)
    platforms.call_for(step, "before_wave", hosts)
    before = remember(api, names)
    drains = step.run.drains if step.whole_play else variables.drain and _has_other_nodes(step)
    for host in hosts:
        host.pods_before, host.cordoned = before, True
    concurrently(lambda name: cordon.cordon(api, name, unschedulable=drains), names)
    step.result["changed"] = True

    if drains:
        options = drain_options(variables)
        drained = drain_nodes(api, [host.node_name for host in alive], options, step.tick, step.action.environment())
        step.result["evicted"] = drained.evicted
    elif variables.clear_completed:
        step.result["cleared"] = {host.node_name: clear_completed(api, host.node_name) for host in alive}
    for host in hosts:
        host.stage = "drained"
    if step.lock:
        # The transaction may wait for a start, and for a second one on its way back.
        longest = max(2 * host.variables.start_timeout + host.variables.reconnect_timeout for host in hosts)
        step.lock.renew(longest + _LOCK_MARGIN_SECONDS)


def require_preflight(step: Step) -> None:
    if not step.hosts():
        raise CpuManagerError(
            "This host has not been through the preflight role in this run.",
            "Include nodeops.cpu_manager.preflight first, or use the `node` role.",
        )


def _has_other_nodes(step: Step) -> bool:
    return len(step.api.get("/api/v1/nodes", limit=2)["items"]) > 1


def _check_against_live_cluster(step: Step, hosts: list[Host]) -> None:
    waves = step.run.waves
    number = next(index for index, wave in enumerate(waves) if hosts[0].name in wave)
    if number == 0:
        return  # the plan has only just been made
    for name in waves[number - 1]:
        if (earlier := step.host(name)) and earlier.stage != "done":
            message = f"Ansible dropped {name} from the play before it was released."
            raise CpuManagerError(message, "Correct the error shown above, and run again.", WAVE_UNFINISHED)
    ahead = {node for wave in (step.run.capacity.waves[number:] if step.run.capacity else ()) for node in wave.nodes}
    changes = {name: change for name, change in step.run.node_changes.items() if name in ahead}
    names = [host.node_name for host in hosts]
    with ticking(step.tick, f"checking wave {number + 1} against the live cluster"):
        check = check_wave(read_cluster(step.api), names, changes, plan_options(step))
    findings = check.findings
    if check.verdict == "unknown" and step.run.capacity and step.run.capacity.verdict == "fits":
        findings += (
            NO_LONGER_SURE.finding(
                f"The plan fitted, but for wave {number + 1} that can no longer be shown.",
                "Run the same command again: it plans from the cluster as it is now.",
            ),
        )
    accept_capacity(step, findings)
