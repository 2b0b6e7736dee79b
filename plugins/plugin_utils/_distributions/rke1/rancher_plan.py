"""Before Rancher is told: what will each node get, and can Rancher do it the way the run asks?"""

from __future__ import annotations

import json
import shlex
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace

import yaml

from ..._change.diagnosis import down_finding
from ..._change.diff import diff_of
from ..._change.undo import NOTHING_TO_UNDO, exactly
from ..._cluster.client import ApiClient, Json, concurrently
from ..._cluster.connection import connect
from ..._cluster.kubelet_api import live_settings
from ..._cluster.nodes import is_cordoned, name_of
from ..._cluster.pods import pods_on_all
from ..._cluster.waiting import ticking
from ..._common.errors import CpuManagerError, Refused
from ..._common.findings import Code
from ..._common.wording import some
from ..._fleet.capacity import accept_capacity, drain_options, node_change, pinning_of, plan_options, require_evictable
from ..._fleet.context import Context
from ..._fleet.host import Host
from ..._fleet.host_checks import require_probe_possible
from ..._fleet.locking import take_lock
from ..._fleet.platform import resumed
from ..._fleet.sections import plan_with_outlook
from ..._fleet.variables import PREFIX, Variables
from ..._host import all_host_settings
from ..._kubelet.settings import needed_changes
from ..._node.flavor import OWNED_ELSEWHERE
from ..._planning import read_cluster
from . import fleet, windows
from .arguments import as_yaml, flags_diff, meant_differently, names_in, overlaid, spelled_differently
from .flavor import ARGUMENTS_EDITED, arguments_of
from .rancher_cluster import Cluster, one_at_a_time
from .rke_cluster import RANCHER_KEY

NOT_ALL_TARGETED = Code("not_all_nodes_targeted", "error", "Rancher changes every node, and some are not targeted.")
CANNOT_HONOUR = Code("rancher_cannot_honour", "error", "Rancher does the rollout, and has no such control.")
CANNOT_FOLLOW = Code("rancher_cannot_follow", "error", "A kubelet's /configz is closed, so Rancher cannot be followed.")
LIFTS_CORDON = Code("rancher_lifts_cordon", "warning", "Rancher uncordons each node, whoever has cordoned it.")


@dataclass(frozen=True)
class Order:
    """Rancher is to give every node exactly `flags` for `names`. `cluster` is None where a person tells it."""

    names: frozenset[str]
    flags: list[str]
    strategy: Json
    cluster: Cluster | None

    @property
    def must_be_given(self) -> bool:
        return self.cluster is None or bool(spelled_differently(self.cluster.flags, self.flags, self.names))

    def to_paste(self) -> str:
        keys = {"maxUnavailableWorker": "max_unavailable_worker", "drain": "drain"}
        strategy = {key: self.strategy[name] for name, key in keys.items()} | {"max_unavailable_controlplane": "1"}
        if given := self.strategy.get("nodeDrainInput"):
            strategy["node_drain_input"] = {
                "delete_local_data": given["deleteLocalData"],
                "force": given["force"],
                "grace_period": given["gracePeriod"],
                "ignore_daemon_sets": True,
                "timeout": given["timeout"],
            }
        text = as_yaml(self.names, self.flags) + yaml.safe_dump({"upgrade_strategy": strategy})
        return f"{RANCHER_KEY}:\n{textwrap.indent(text, '  ')}"


def rancher_api(context: Context) -> ApiClient:
    # K8S_AUTH_* describes the cluster that we change, not the one that runs Rancher.
    environment = {name: value for name, value in context.task.environment().items() if not name.startswith("K8S_AUTH")}
    return connect({"kubeconfig": context.variables.rancher_kubeconfig}, environment)


def read_object(context: Context, hosts: Sequence[Host]) -> Cluster | None:
    """None without credentials."""
    variables = context.variables
    if not variables.rancher_kubeconfig and not variables.rancher_cluster:
        return None
    if not variables.rancher_kubeconfig or not variables.rancher_cluster:
        raise CpuManagerError(
            f"Only one of {PREFIX}rancher_kubeconfig and {PREFIX}rancher_cluster is set.", "Set both."
        )
    cluster = Cluster.read(rancher_api(context), variables.rancher_cluster)
    remedy = f"Give this cluster's id in {PREFIX}rancher_cluster."
    known = fleet.known_as(context, hosts)
    fleet.require_same_cluster(cluster.applied_nodes, "hostnameOverride", known, f"The cluster {cluster.id}", remedy)
    return cluster


def plan(context: Context) -> tuple[Order, bool] | None:
    """The order, and whether Rancher must still be given it. None if there is nothing to do or to follow."""
    hosts, variables, undoes = context.hosts(), context.variables, context.operation.undoes
    _refuse_controls(hosts)
    cluster = None if variables.rancher_by_hand else read_object(context, hosts)
    options = drain_options(variables)
    strategy = one_at_a_time(
        context.run.drains, int(options.timeout), options.force, options.delete_emptydir_data, options.grace_period
    )
    order = (way_back if undoes else way_there)(hosts, cluster, strategy)
    if order is None:
        return None
    for host in hosts:
        _plan_host(context, host, order)
    pending = [host for host in hosts if host.stage == "planned"]
    changing = [host for host in hosts if host.planned.replaces_container]
    gives = order.must_be_given and (cluster is not None or bool(changing))
    if not pending and not gives and not undoes:
        return None

    if gives:
        nodes = list(context.api.items("/api/v1/nodes"))
        _require_every_node(context, fleet.linux_nodes(nodes))
        _warn_of_cordons(context, fleet.linux_nodes(nodes))
        if cluster is None and not variables.rancher_by_hand:
            raise _no_credentials(context, hosts[0].variables, order)
        if cluster:
            cluster.require_editable()
        if cluster and not undoes:
            cluster.require_idle()
            cluster.require_windows_apart(order.names, order.flags, windows.names_of_workers(nodes))
    _require_answers(context, changing)
    take_lock(context)
    if gives and changing:
        _check_capacity(context, hosts, changing)
    require_probe_possible(context, [host.node_name for host in pending if pinning_of(host.planned.after)])
    context.update_run(platform_hosts=[host.name for host in pending or hosts[:1]])
    if context.task.check_mode:
        context.result["changed"] = gives
        if gives and context.task.diff_mode:
            context.result["diff"] = diff_for(order) or diff_of(changing[0].planned)
    return order, gives


def diff_for(order: Order) -> dict[str, str] | None:
    if order.cluster is None:
        return None
    after = overlaid(order.cluster.flags, order.names, order.flags)
    return flags_diff(f"Rancher's cluster {order.cluster.id}", order.cluster.flags, after)


def _refuse_controls(hosts: Sequence[Host]) -> None:
    variables = hosts[0].variables
    given = {
        "max_unavailable": variables.max_unavailable != "1",
        "max_nodes": variables.max_nodes is not None,
        "clear_completed": variables.clear_completed,
        **{each.variable: True for each in all_host_settings() for host in hosts if host.variables.host.get(each.name)},
        "rke_cluster_file": variables.rke_cluster_file is not None,
    }
    if refused := [PREFIX + name for name, is_set in given.items() if is_set]:
        raise CpuManagerError(
            f"Rancher changes all nodes itself, one at a time, and cannot honour {', '.join(refused)}.",
            "Leave that out. For a cluster that Rancher has only imported, set cpu_manager_flavor=rke1.",
            CANNOT_HONOUR,
        )


def way_there(hosts: Sequence[Host], cluster: Cluster | None, strategy: Json) -> Order:
    names = fleet.names_asked_for(hosts)
    flags = fleet.shared_flags(hosts, names)
    if cluster is None:
        return Order(frozenset(names), flags, strategy, None)
    # Rancher applies all that the object says, and what is right there keeps its spelling.
    flags = overlaid(cluster.flags, meant_differently(cluster.flags, flags, names), flags)
    return Order(frozenset(names | names_in(flags)), flags, strategy, cluster)


def way_back(hosts: Sequence[Host], cluster: Cluster | None, strategy: Json) -> Order | None:
    if cluster is None:
        raise CpuManagerError(
            "What the cluster had before is recorded on its object in Rancher.",
            f"Set {PREFIX}rancher_kubeconfig and {PREFIX}rancher_cluster, or use `rollout` with the earlier settings.",
            OWNED_ELSEWHERE,
        )
    record = cluster.last_change
    if record is None:
        return None
    if all(spelled_differently(cluster.flags, known, record.names) for known in (record.before, record.after)):
        raise CpuManagerError(
            f"The kubelet arguments of {cluster.id} were edited after our last change, and going back would lose that.",
            "Use `rollout` with the earlier settings instead: it changes only those.",
            ARGUMENTS_EDITED,
        )
    for host in hosts:
        host.findings = [finding for finding in host.findings if finding.code != NOTHING_TO_UNDO.name]
    flags = overlaid(cluster.flags, record.names, record.before)
    return Order(frozenset(record.names | names_in(flags)), flags, strategy, cluster)


def _plan_host(context: Context, host: Host, order: Order) -> None:
    before, requested = host.planned.before, host.planned.requested
    if before.is_down and not context.operation.undoes:
        raise Refused([down_finding(before.own_error, "Run the `repair` playbook first.").on(host.node)])
    try:
        fleet.with_arguments(host, overlaid(arguments_of(before.snapshot), order.names, order.flags), requested)
    except CpuManagerError as error:
        raise Refused(error.findings(host.node_name)) from None
    changes = needed_changes(before.settings, exactly(host.planned.after.settings, before.settings))
    host.change = replace(host.planned, requested={**requested, **changes})
    # A watcher stays on record until a run has verified its node.
    unverified = before.snapshot.raw["watcher"] is not None
    if unverified:
        host.note([resumed()])
    host.decide(has_work=host.planned.replaces_container or unverified)


def _require_every_node(context: Context, nodes: Sequence[Json]) -> None:
    if missing := [name_of(node) for node in nodes if name_of(node) not in context.run.fleet]:
        raise CpuManagerError(
            f"Rancher would also change {some(missing, 10)}, where nothing would reset the kubelet's state.",
            f"Put every node in {PREFIX}hosts, control-plane and etcd nodes too.",
            NOT_ALL_TARGETED,
        )


def _warn_of_cordons(context: Context, nodes: Sequence[Json]) -> None:
    if cordoned := [name_of(node) for node in nodes if is_cordoned(node)]:
        message = f"Someone has cordoned {some(cordoned, 10)}. Rancher uncordons each node that it has changed."
        remedy = "To keep new pods off such a node, give it a NoSchedule taint first."
        context.note([LIFTS_CORDON.finding(message, remedy)])


def _require_answers(context: Context, hosts: Sequence[Host]) -> None:
    names = [host.node_name for host in hosts if not host.planned.before.is_down]
    answers = concurrently(lambda name: live_settings(context.api, name), names)
    if silent := [name for name, answer in zip(names, answers, strict=True) if answer is None]:
        raise CpuManagerError(
            f"The API server cannot ask the kubelet on {some(silent)} for /configz, by which we follow Rancher.",
            "Give this account `get` on nodes/proxy, or wait for those nodes, and run again.",
            CANNOT_FOLLOW,
        )


def _check_capacity(context: Context, hosts: Sequence[Host], changing: Sequence[Host]) -> None:
    changes = {host.node_name: node_change(host.planned) for host in changing}
    pinned = {host.node_name: pinning for host in hosts if (pinning := pinning_of(host.planned.before))}
    options = replace(plan_options(context), pinned=pinned, ordered=False)
    with ticking(context.tick, "checking capacity"):
        capacity = plan_with_outlook(context, read_cluster(context.api), changes, options)
    context.update_run(capacity=replace(capacity, waves=()))  # the order is Rancher's
    if context.run.drains:
        require_evictable(context, pods_on_all(context.api, changes), platform_drains=True)
    accept_capacity(context, capacity.findings)


def _no_credentials(context: Context, variables: Variables, order: Order) -> CpuManagerError:
    extra = {
        "hosts": variables.hosts,
        "settings": variables.wanted.settings,
        **variables.wanted.per_node,
    }
    given = {PREFIX + name: value for name, value in extra.items() if value}
    sources = [f"-i {shlex.quote(source)}" for source in context.task.inventory_sources]
    command = " ".join(["ansible-playbook", *sources, "nodeops.cpu_manager.rollout -e", shlex.quote(json.dumps(given))])
    return CpuManagerError(
        "Rancher owns the kubelet's arguments and undoes changes on the nodes, and no credentials for it are given.",
        f"Set {PREFIX}rancher_kubeconfig and {PREFIX}rancher_cluster. Or first run this, with your other options:\n"
        f"{command} -e {PREFIX}rancher_by_hand=true\n"
        f"and when it asks, merge this into the cluster's Edit as YAML in Rancher:\n{order.to_paste()}",
        OWNED_ELSEWHERE,
    )
