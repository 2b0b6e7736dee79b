"""RKE1 under Rancher: arm a watcher on each node, patch the Cluster object, follow Rancher, verify."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..._change import diagnosis
from ..._cluster.baseline import remember
from ..._cluster.client import concurrently
from ..._cluster.kubelet_api import live_settings
from ..._cluster.nodes import is_cordoned, name_of
from ..._cluster.waiting import poll
from ..._common.checks import CHECK_FAILED, CheckResult
from ..._common.errors import CpuManagerError
from ..._common.findings import Code
from ..._common.wording import counted, some
from ..._fleet.context import Context
from ..._fleet.host import Host
from ..._fleet.host_checks import verify_on_node, verify_through_api
from ..._fleet.locking import confirm_lock, hold_lock_for
from ..._fleet.platform import Platform
from ..._kubelet.settings import configz_differences
from ..._node import calls
from ..._node.flavor import PLATFORM_DRIFT
from ..._node.outcome import Outcome
from ..._node.protocol import StateOrder, Watch, WatcherOrder
from ..._node.reading import CPU_STATE, STATE_FILES
from . import fleet, rancher_plan
from .arguments import ours, spelled_differently
from .flavor import arguments_of, container_of
from .rancher_cluster import Cluster, forget_change, set_flags
from .rancher_plan import Order, rancher_api

STALLED = Code("rancher_stalled", "error", "Rancher finished no node within the time allowed.")
CLUSTER_PATCHED = Code("rancher_cluster_patched", "info", "The Cluster object in Rancher was changed.")

_IF_DOWN = "Run `repair` on this node, or `rollback`."


@dataclass(frozen=True)
class Rancher(Platform):
    name = "rancher"
    rolls_nodes = True

    order: Order | None = None
    must_give: bool = False  # Rancher does not have the order yet

    def plan(self, context: Context) -> bool:
        if not context.operation.is_playbook or context.operation.needs_ssh:
            for host in context.hosts():
                if host.planned.replaces_container:
                    host.planned.before.flavor.require_local_change(host.planned.before.snapshot)
            return False
        if planned := rancher_plan.plan(context):
            Rancher(*planned).keep(context)
        return True

    def prepare(self, context: Context, host: Host) -> None:
        if host.planned.replaces_container:
            _arm(context, host)
            context.result["changed"] = True

    def roll_out(self, context: Context) -> None:
        if self.order is None:
            return
        hosts, api = context.hosts("planned"), context.api
        if dropped := [name for name in context.run.platform_hosts if name not in context.batch]:
            message = f"Ansible dropped {some(dropped)} from the play, so Rancher was not told."
            raise CpuManagerError(message, "Correct the error shown above, and run again.")
        changing = [host for host in hosts if host.planned.replaces_container]
        before = remember(api, [host.node_name for host in changing])
        for host in changing:
            host.baseline = before.of_node(host.node_name)
        cordoned = _cordoned(context)

        if self.must_give:
            confirm_lock(context)
            # Noted first: an answer that is lost may belong to a patch that was made.
            replace(self, must_give=False).keep(context)
            _give(context, self.order)
        _follow(context, self.order, hosts, cordoned)
        hold_lock_for(context, len(hosts) * (context.variables.start_timeout + context.variables.verify_timeout))

    def inspect(self, context: Context, host: Host) -> None:
        if host.stage == "applied":
            _verify(context, host)
        elif self.must_give and not host.planned.before.snapshot.raw["watcher"]:
            calls.disarm_watcher(context.task)  # Rancher was never told
        elif (now := context.session(host).study(lambda reading: reading)).is_down:
            host.advance("changing")
            context.fail_host(host, [diagnosis.down_finding(now.own_error, _IF_DOWN)])

    def conclude(self, context: Context) -> None:
        order = self.order
        if order and order.cluster and context.operation.undoes and not (context.halted or context.task.check_mode):
            context.result["changed"] = forget_change(rancher_api(context), order.cluster.id, order.strategy)

    def audit(self, context: Context, hosts: Sequence[Host]) -> None:
        _compare(context, hosts)


def _arm(context: Context, host: Host) -> None:
    before, after = host.planned.before, arguments_of(host.planned.after.snapshot)
    names = spelled_differently(arguments_of(before.snapshot), after)
    states: list[StateOrder] = [
        {"path": path, "sha256": before.snapshot.sha256(path), "reset": name in host.planned.resets}
        for name, path in zip(STATE_FILES, map(before.state_path, STATE_FILES), strict=True)
    ]
    # Its turn may come last.
    seconds = host.variables.platform_timeout * (len(context.run.targets) + 1)
    order = WatcherOrder(
        id=context.run.id, names=sorted(names), flags=ours(after, names), states=states, seconds=seconds
    )
    calls.arm_watcher(context.task, order)


def _give(context: Context, order: Order) -> None:
    if order.cluster is None:
        context.task.progress(
            f"Every node is prepared. Now merge this into the cluster in Rancher:\n{order.to_paste()}"
        )
        return
    remembered = not context.operation.undoes
    set_flags(rancher_api(context), order.cluster, order.names, order.flags, order.strategy, remembered)
    context.task.progress(f"Rancher has the new arguments for {order.cluster.id}, and goes on even if this run ends.")
    context.result["changed"] = True
    if context.task.diff_mode:
        context.result["diff"] = rancher_plan.diff_for(order)
    if remembered:
        how = "drain and change" if order.strategy["drain"] else "change"
        message = (
            f"{order.cluster.id} has the new arguments, and its upgradeStrategy is now to {how} one node at a time."
        )
        context.note([CLUSTER_PATCHED.finding(message, "None needed; `rollback` restores both.")])


def _cordoned(context: Context) -> set[str]:
    return {name_of(node) for node in context.api.items("/api/v1/nodes") if is_cordoned(node)}


def _follow(context: Context, order: Order, hosts: list[Host], cordoned_before: set[str]) -> None:
    """A node is through when its kubelet answers with the new settings and Rancher has uncordoned it."""
    waiting = {host.node_name: host for host in hosts}

    def has_settings(name: str) -> bool:
        live = live_settings(context.api, name)
        return live is not None and not configz_differences(waiting[name].planned.requested, live)

    def look() -> str | None:
        candidates = sorted(waiting.keys() - (_cordoned(context) - cordoned_before))
        through = [name for name, yes in zip(candidates, concurrently(has_settings, candidates), strict=True) if yes]
        for name in through:
            waiting.pop(name).advance("applied")
        return None if through else f"waiting for Rancher to change {some(sorted(waiting))}"

    timeout = context.variables.platform_timeout
    while waiting:
        if not poll(look, timeout, context.tick):
            said = Cluster.read(rancher_api(context), order.cluster.id).complaints if order.cluster else ""
            raise CpuManagerError(
                f"Rancher finished no node in {timeout} s; left are {some(sorted(waiting), 10)}. {said}".strip(),
                "Look at the cluster in Rancher. The watchers stay armed; run the same command again to follow.",
                STALLED,
            )


def _verify(context: Context, host: Host) -> None:
    change, variables = host.planned, host.variables
    watch: Watch = {
        "state_path": change.before.state_path(CPU_STATE) if change.resets else None,
        "start_timeout": variables.start_timeout,
        "stable_seconds": variables.stable_seconds,
    }
    collected = calls.collect_watcher(context.task, watch, expect_change=change.replaces_container)
    now = host.reading = host.started = context.session(host).study(lambda reading: reading)
    missing = spelled_differently(arguments_of(now.snapshot), arguments_of(change.after.snapshot))
    if now.is_down:
        context.fail_host(host, [diagnosis.down_finding(now.own_error, _IF_DOWN)])
        return
    if missing or collected["error"]:
        message = collected["error"] or f"The kubelet container lacks the new {', '.join(sorted(missing))}."
        context.fail_host(host, [CHECK_FAILED.finding(message, "Look at the cluster in Rancher, and run again.")])
        return
    restarts = counted(container_of(now.snapshot)["restarts"], "failed start")
    host.checks["container"] = CheckResult("container", "passed", f"has the new arguments, after {restarts}")
    host.outcome = Outcome({"id": context.run.id, "phase": "committed", "reset": collected["reset"]}, now)

    verify_through_api(context, [host])
    if not host.failed:
        verify_on_node(context, host)
    if not host.failed:
        host.advance("inspected")
        calls.disarm_watcher(context.task)
        host.advance("done")
        context.result["changed"] = True


def _compare(context: Context, hosts: Sequence[Host]) -> None:
    try:
        cluster = rancher_plan.read_object(context, hosts)
    except CpuManagerError as error:
        context.note(
            [PLATFORM_DRIFT.finding(f"The nodes were not compared with Rancher. {error.message}", error.remedy)]
        )
        return
    if cluster is None:
        message = "The nodes were not compared with Rancher: no credentials for it are given."
        remedy = "Set cpu_manager_rancher_kubeconfig and cpu_manager_rancher_cluster."
        context.note([PLATFORM_DRIFT.finding(message, remedy, severity="info")])
        return
    remedy = "Run `rollout` with the settings that you want, and `repair` on kubelets that loop."
    for host in hosts:
        host.note(fleet.drift(host.latest, cluster.flags, f"Rancher's cluster {cluster.id}", remedy))
