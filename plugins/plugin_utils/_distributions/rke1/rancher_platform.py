"""RKE1 under Rancher: arm a watcher on each node, patch the Cluster object, follow Rancher, verify."""

from __future__ import annotations

from typing import Any

from ..._change import diagnosis
from ..._cluster.baseline import remember
from ..._cluster.client import concurrently
from ..._cluster.displaced import wait_for_displaced
from ..._cluster.kubelet_health import live_settings
from ..._cluster.nodes import is_cordoned, name_of
from ..._cluster.waiting import poll
from ..._common.checks import CHECK_FAILED, CheckResult
from ..._common.errors import CpuManagerError
from ..._common.findings import Code
from ..._common.wording import counted, some
from ..._kubelet.settings import configz_differences
from ..._node.flavor import PLATFORM_DRIFT
from ..._node.outcome import Outcome
from ..._node.reading import CPU_STATE, STATE_FILES
from ..._run.step import Step
from ..._run.steps import apply, verify
from ..._run.store import Host
from . import fleet, rancher_plan
from .arguments import ours, spelled_differently
from .flavor import arguments_of, container_of
from .rancher_cluster import Cluster, forget_change, set_flags
from .rancher_plan import Order, rancher_api

STALLED = Code("rancher_stalled", "error", "Rancher finished no node within the time allowed.")
CLUSTER_PATCHED = Code("rancher_cluster_patched", "info", "The Cluster object in Rancher was changed.")

_LOCK_MARGIN_SECONDS = 300


def plan(step: Step, pending: list[Host]) -> bool:
    return rancher_plan.plan(step)


def prepare(step: Step) -> None:
    for host in step.hosts("planned"):
        if host.planned.switches:
            _arm(step, host)
            step.result["changed"] = True


def _arm(step: Step, host: Host) -> None:
    before, after = host.planned.before, arguments_of(host.planned.after.snapshot)
    names = spelled_differently(arguments_of(before.snapshot), after)
    states = [
        {"path": path, "sha256": before.snapshot.sha256(path), "reset": name in host.planned.resets}
        for name, path in zip(STATE_FILES, map(before.state_path, STATE_FILES), strict=True)
    ]
    # Its turn may come last.
    seconds = host.variables.platform_timeout * (len(step.run.targets) + 1)
    _watcher(step, "arm", id=step.run.id, names=sorted(names), flags=ours(after, names), states=states, seconds=seconds)


def _watcher(step: Step, action: str, **arguments: Any) -> dict[str, Any]:
    return step.action.call_node("watcher", action=action, **arguments)


def roll_out(step: Step) -> None:
    order: Order = step.run.platform_data["order"]
    hosts, api = step.hosts("planned"), step.api
    if dropped := [name for name in step.run.platform_hosts if name not in step.batch]:
        message = f"Ansible dropped {some(dropped)} from the play, so Rancher was not told."
        raise CpuManagerError(message, "Correct the error shown above, and run again.")
    changing = [host for host in hosts if host.planned.switches]
    for host, pods in zip(changing, concurrently(lambda host: remember(api, [host.node_name]), changing), strict=True):
        host.pods_before = pods
    cordoned = _cordoned(step)

    if step.run.platform_data["gives"]:
        step.tick("telling Rancher")
        # Noted first: an answer that is lost may belong to a patch that was made.
        step.run.platform_data["given"] = True
        _give(step, order)
    _follow(step, order, hosts, cordoned)
    if step.lock:
        variables = step.variables
        step.lock.renew(len(hosts) * (variables.start_timeout + variables.verify_timeout) + _LOCK_MARGIN_SECONDS)


def _give(step: Step, order: Order) -> None:
    if order.cluster is None:
        step.action.progress(f"Every node is prepared. Now merge this into the cluster in Rancher:\n{order.to_paste()}")
        return
    remembered = step.run.playbook != "rollback"
    set_flags(rancher_api(step), order.cluster, order.names, order.flags, order.strategy, remembered)
    step.action.progress(f"Rancher has the new arguments for {order.cluster.id}, and goes on even if this run ends.")
    step.result["changed"] = True
    if step.action.diff_mode:
        step.result["diff"] = rancher_plan.diff_for(order)
    if remembered:
        how = "drain and change" if order.strategy["drain"] else "change"
        message = (
            f"{order.cluster.id} has the new arguments, and its upgradeStrategy is now to {how} one node at a time."
        )
        step.note([CLUSTER_PATCHED.finding(message, "None needed; `rollback` restores both.")])


def _cordoned(step: Step) -> set[str]:
    return {name_of(node) for node in step.api.items("/api/v1/nodes") if is_cordoned(node)}


def _follow(step: Step, order: Order, hosts: list[Host], cordoned_before: set[str]) -> None:
    """A node is through when its kubelet answers with the new settings and Rancher has uncordoned it."""
    waiting = {host.node_name: host for host in hosts}

    def has_settings(name: str) -> bool:
        live = live_settings(step.api, name)
        return live is not None and not configz_differences(waiting[name].planned.requested, live)

    def look() -> str | None:
        candidates = sorted(waiting.keys() - (_cordoned(step) - cordoned_before))
        through = [name for name, yes in zip(candidates, concurrently(has_settings, candidates), strict=True) if yes]
        for name in through:
            waiting.pop(name).stage = "applied"
        return None if through else f"waiting for Rancher to change {some(sorted(waiting))}"

    timeout = step.variables.platform_timeout
    while waiting:
        if not poll(look, timeout, step.tick):
            said = Cluster.read(rancher_api(step), order.cluster.id).complaints if order.cluster else ""
            raise CpuManagerError(
                f"Rancher finished no node in {timeout} s; left are {some(sorted(waiting), 10)}. {said}".strip(),
                "Look at the cluster in Rancher. The watchers stay armed; run the same command again to follow.",
                STALLED,
            )


def inspect(step: Step) -> None:
    data = step.run.platform_data
    for host in step.hosts("planned", "applied"):
        if host.stage == "applied":
            _verify(step, host)
        elif data["gives"] and not data.get("given") and not host.planned.before.snapshot.raw["watcher"]:
            _watcher(step, "disarm")  # Rancher was never told
        elif (now := step.session(host).study(lambda reading: reading)).is_down:
            remedy = "Run `repair` on this node, or `rollback`."
            step.fail_host(host, [diagnosis.down_finding(now.own_error, remedy)])


def _verify(step: Step, host: Host) -> None:
    change, variables = host.planned, host.variables
    watch = {
        "state_path": change.before.state_path(CPU_STATE) if change.resets else None,
        "start_timeout": variables.start_timeout,
        "stable_seconds": variables.stable_seconds,
    }
    collected = _watcher(step, "collect", watch=watch, expect_change=bool(change.switches))
    now = host.reading = step.session(host).study(lambda reading: reading)
    missing = spelled_differently(arguments_of(now.snapshot), arguments_of(change.after.snapshot))
    if now.is_down:
        step.fail_host(host, [diagnosis.down_finding(now.own_error, "Run `repair` on this node, or `rollback`.")])
        return
    if missing or collected["error"]:
        message = collected["error"] or f"The kubelet container lacks the new {', '.join(sorted(missing))}."
        step.fail_host(host, [CHECK_FAILED.finding(message, "Look at the cluster in Rancher, and run again.")])
        return
    restarts = counted(container_of(now.snapshot)["restarts"], "failed start")
    host.checks.append(CheckResult("container", "passed", f"has the new arguments, after {restarts}"))

    step.lock = None  # hosts are verified side by side, and it was renewed for all of them
    verify.verify(step)
    apply.inspect(step)
    verify.release(step)
    # Set last: there is no transaction that those steps could take back.
    host.outcome = Outcome({"id": step.run.id, "phase": "committed", "reset": collected["reset"]}, host.reading)
    if not host.failed:
        _watcher(step, "disarm")
        step.result["changed"] = True
        if host.pods_before:
            step.note(wait_for_displaced(step.api, host.pods_before, variables.verify_timeout, step.tick))


def conclude(step: Step) -> None:
    order: Order | None = step.run.platform_data.get("order")
    if order and order.cluster and step.run.playbook == "rollback" and not step.halted and not step.action.check_mode:
        step.result["changed"] = forget_change(rancher_api(step), order.cluster.id, order.strategy)


def compare(step: Step, hosts: list[Host]) -> None:
    try:
        cluster = rancher_plan.read_object(step, hosts)
    except CpuManagerError as error:
        step.note([PLATFORM_DRIFT.finding(f"The nodes were not compared with Rancher. {error.message}", error.remedy)])
        return
    if cluster is None:
        message = "The nodes were not compared with Rancher: no credentials for it are given."
        remedy = "Set cpu_manager_rancher_kubeconfig and cpu_manager_rancher_cluster."
        step.note([PLATFORM_DRIFT.finding(message, remedy, severity="info")])
        return
    remedy = "Run `rollout` with the settings that you want, and `repair` on kubelets that loop."
    for host in hosts:
        assert host.reading
        host.findings += fleet.drift(host.reading, cluster.flags, f"Rancher's cluster {cluster.id}", remedy)
