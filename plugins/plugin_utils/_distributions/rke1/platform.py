"""Standalone RKE1. We replace the containers wave by wave, and then give cluster.yml the same strings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..._cluster.client import concurrently
from ..._cluster.kubelet_api import live_settings
from ..._cluster.nodes import name_of
from ..._common.errors import CpuManagerError
from ..._common.findings import Code, Finding
from ..._common.wording import some
from ..._fleet.context import Context
from ..._fleet.host import Host
from ..._fleet.platform import Platform
from ..._kubelet.flags import FIELD_OF_FLAG, settings_from_flags
from ..._kubelet.settings import configz_differences
from ..._node.flavor import PLATFORM_DRIFT
from ..._node.protocol import ContainerSwitch
from . import fleet, rke_cluster, windows
from .arguments import as_yaml, flags_diff, meant_differently, ours, overlaid, spelled_differently
from .cluster_file import ClusterFile, Goal
from .flavor import ARGUMENTS_EDITED, SWITCH, arguments_of

CLUSTER_FILE_BEHIND = Code("cluster_file_behind", "warning", "cluster.yml lacks arguments that nodes now have.")
CLUSTER_FILE_UPDATED = Code("cluster_file_updated", "info", "cluster.yml has been given the nodes' arguments.")
PARTLY_CONVERTED = Code("partly_converted", "warning", "Only some nodes of an RKE1 cluster have the new arguments.")

_DRIFT_REMEDY = "Let nobody run `rke up` until they agree: run `rollout` with the settings that you want."


@dataclass(frozen=True)
class RkeClusterFile(Platform):
    name = "rke1"

    goal: Goal | None = None

    def plan(self, context: Context) -> bool:
        RkeClusterFile(_plan_goal(context)).keep(context)
        return False

    def conclude(self, context: Context) -> None:
        if self.goal:
            _bring_file_in_line(context, self.goal)

    def audit(self, context: Context, hosts: Sequence[Host]) -> None:
        _compare(context, hosts)


def _plan_goal(context: Context) -> Goal | None:
    """None if cluster.yml is not to be written at the end."""
    hosts = [host for host in context.hosts() if host.change]
    rolling_back = context.operation.undoes
    names = _names_changed_last(hosts) if rolling_back else fleet.names_asked_for(hosts)
    if not names:
        return None
    nodes = list(context.api.items("/api/v1/nodes"))
    others = [node for node in fleet.linux_nodes(nodes) if name_of(node) not in context.run.fleet]
    try:
        goal = Goal(frozenset(names), fleet.shared_flags(hosts, names), [name_of(node) for node in others])
    except CpuManagerError as error:
        if not rolling_back:
            raise
        context.note([CLUSTER_FILE_BEHIND.finding(f"cluster.yml is left as it is. {error.message}", _DRIFT_REMEDY)])
        return None
    if not rolling_back:
        fleet.require_alike(hosts, others)
        fleet.require_fit(hosts[0].planned, others)
    if not context.operation.is_playbook:
        return None  # in someone else's play nothing of ours comes last; each host's reminder stands

    if not rolling_back:
        for host in context.hosts("planned"):
            flags = overlaid(arguments_of(host.planned.after.snapshot), names, goal.flags)
            if host.planned.replaces_container:
                fleet.with_arguments(host, flags, host.planned.requested)
    if context.variables.rke_cluster_file:
        file = ClusterFile(context.variables.rke_cluster_file)
        _check_file(context, file, goal, hosts)
        if not rolling_back and (workers := windows.names_of_workers(nodes)):
            file.require_windows_apart(goal, some(workers))
    return goal


def _last_switches(hosts: Sequence[Host]) -> list[ContainerSwitch]:
    records = [host.planned.before.snapshot.journal["last_change"] for host in hosts]
    return [switch for record in records if record for switch in record["switches"] if switch["kind"] == SWITCH]


def _names_changed_last(hosts: Sequence[Host]) -> set[str]:
    return {name for each in _last_switches(hosts) for name in spelled_differently(each["before"], each["after"])}


def _check_file(context: Context, file: ClusterFile, goal: Goal, hosts: Sequence[Host]) -> None:
    """Whatever could keep us from writing it at the end is found before the first cordon."""
    flags = file.flags(fleet.known_as(context, hosts))
    if context.operation.undoes:
        known = [goal.flags, *(switch["after"] for switch in _last_switches(hosts))]
        if edited := set.intersection(*(meant_differently(flags, each, goal.names) for each in known)):
            raise CpuManagerError(
                f"{', '.join(sorted(edited))} in {file.path} was edited after our last change.",
                "Use `rollout` with the settings that you want instead.",
                ARGUMENTS_EDITED,
            )
    if file.edited(goal) is not None:
        file.require_writable()
    for host in hosts:
        # The rest of the file: what this run was not asked to change.
        source = overlaid(flags, goal.names, arguments_of(host.planned.after.snapshot))
        host.findings += fleet.drift(host.planned.after, source, file.path, _DRIFT_REMEDY)


def _bring_file_in_line(context: Context, goal: Goal) -> None:
    hosts = [host for host in map(context.host, context.run.targets) if host and host.change]
    behind = [host.node_name for host in hosts if not _has_reached(context, host, goal)]
    if len(behind) == len(hosts):
        return  # nothing has changed
    if left := behind + _others_behind(context, goal):
        message = (
            f"THE CLUSTER IS PARTLY CONVERTED: the change is not seen on {some(left, 10)}. "
            "`rke up` gives all nodes the same arguments and leaves their state, so it can stop kubelets now."
        )
        context.note([PARTLY_CONVERTED.finding(message, "Run on the other nodes before any `rke up`.")])

    path = context.variables.rke_cluster_file
    if path is None:
        if any(host.planned.replaces_container for host in hosts):
            context.note([_behind(goal, "cpu_manager_rke_cluster_file is not set")])
        return
    skipped = any(host and host.stage == "skipped" for host in map(context.host, context.run.targets))
    try:
        _update(context, ClusterFile(path), goal, complete=not (behind or skipped or context.halted))
    except CpuManagerError:
        context.note([_behind(goal, "it could not be written")])
        raise


def _update(context: Context, file: ClusterFile, goal: Goal, complete: bool) -> None:
    text = file.edited(goal)
    if text is None:
        return
    if not complete:
        context.note([_behind(goal, "the run did not finish every targeted node")])
        return
    before = ours(rke_cluster.kubelet_flags(file.read(), file.path), goal.names)
    if not context.task.check_mode:
        file.write(text)
    context.result["changed"] = True
    verb = "would be given" if context.task.check_mode else "now has"
    message = f"{file.path} {verb} the nodes' {', '.join(sorted(spelled_differently(before, goal.flags)))}."
    context.note([CLUSTER_FILE_UPDATED.finding(message, "Commit it, if you keep it under version control.")])
    if context.task.diff_mode:
        context.result["diff"] = flags_diff(file.path, before, goal.flags)


def _has_reached(context: Context, host: Host, goal: Goal) -> bool:
    predicted = context.task.check_mode and host.stage == "planned" and not context.halted
    reading = host.planned.after if predicted else host.reading
    try:
        return reading is not None and not meant_differently(arguments_of(reading.snapshot), goal.flags, goal.names)
    except CpuManagerError:
        return False  # Docker did not answer


def _others_behind(context: Context, goal: Goal) -> list[str]:
    given = settings_from_flags(goal.flags)
    expected = {FIELD_OF_FLAG[name]: given.get(FIELD_OF_FLAG[name]) for name in goal.names}
    try:
        live = concurrently(lambda name: live_settings(context.api, name), goal.others)
    except CpuManagerError:
        return goal.others
    pairs = zip(goal.others, live, strict=True)
    return [name for name, settings in pairs if settings is None or configz_differences(expected, settings)]


def _behind(goal: Goal, reason: str) -> Finding:
    return CLUSTER_FILE_BEHIND.finding(
        f"DO NOT RUN `rke up` YET: cluster.yml was not updated, because {reason}. It would put the old arguments "
        "back, and kubelets might then not start.",
        f"Finish the run with cpu_manager_rke_cluster_file set, or put this in the file:\n"
        f"{as_yaml(goal.names, goal.flags)}",
    )


def _compare(context: Context, hosts: Sequence[Host]) -> None:
    path = context.variables.rke_cluster_file
    try:
        if path is None:
            raise CpuManagerError("No file is given.", "Set cpu_manager_rke_cluster_file.")
        flags = ClusterFile(path).flags(fleet.known_as(context, hosts))
    except CpuManagerError as error:
        message = f"The nodes were not compared with cluster.yml. {error.message}"
        context.note([PLATFORM_DRIFT.finding(message, error.remedy, severity="warning" if path else "info")])
        return
    for host in hosts:
        host.note(fleet.drift(host.latest, flags, path, _DRIFT_REMEDY))
