"""Standalone RKE1. We replace the containers wave by wave, and then give cluster.yml the same strings."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass

from ....module_utils._node.errors import NodeError
from ....module_utils._node.files import decode, encode, read_bytes, write_atomically
from ..._cluster.client import concurrently
from ..._cluster.kubelet_health import live_settings
from ..._cluster.nodes import name_of
from ..._common.errors import CpuManagerError
from ..._common.findings import Code, Finding
from ..._common.wording import some
from ..._formats.documents import load_map
from ..._kubelet.flags import FIELD_OF_FLAG, settings_from_flags
from ..._kubelet.settings import configz_differences
from ..._node.flavor import PLATFORM_DRIFT
from ..._node.protocol import ContainerSwitch
from ..._run.step import Step
from ..._run.store import Host
from . import fleet, rke_cluster
from .arguments import as_yaml, flags_diff, meant_differently, ours, overlaid, spelled_differently, with_flags
from .flavor import ARGUMENTS_EDITED, SWITCH, arguments_of

CLUSTER_FILE_UNUSABLE = Code("cluster_file_unusable", "error", "RKE's cluster.yml cannot be read or written.")
CLUSTER_FILE_BEHIND = Code("cluster_file_behind", "warning", "cluster.yml lacks arguments that nodes now have.")
CLUSTER_FILE_UPDATED = Code("cluster_file_updated", "info", "cluster.yml has been given the nodes' arguments.")
PARTLY_CONVERTED = Code("partly_converted", "warning", "Only some nodes of an RKE1 cluster have the new arguments.")

_DRIFT_REMEDY = "Let nobody run `rke up` until they agree: run `rollout` with the settings that you want."


@dataclass(frozen=True)
class Goal:
    """All nodes and cluster.yml are to have exactly `flags` for `names`."""

    names: frozenset[str]
    flags: list[str]
    others: list[str]  # Nodes outside the target


@dataclass(frozen=True)
class ClusterFile:
    """On the controller. Its text holds secrets."""

    path: str

    def read(self) -> str:
        if self.path.endswith(".rkestate"):
            raise self._unusable(f"{self.path} is RKE's state file, which we never open.")
        try:
            content = read_bytes(os.path.expanduser(self.path))
        except NodeError as error:
            raise self._unusable(error.message) from None
        if content is None:
            raise self._unusable(f"{self.path} does not exist on the controller.")
        return decode(content)

    def flags(self, hosts: Sequence[Host]) -> list[str]:
        text = self.read()
        flags = rke_cluster.kubelet_flags(text, self.path)
        document = load_map(text, self.path)
        if not {"nodes", "services", rke_cluster.RANCHER_KEY} & set(document):
            raise self._unusable(f"{self.path} has neither `nodes` nor `services`, so it is not RKE's cluster.yml.")
        remedy = "Give this cluster's file in cpu_manager_rke_cluster_file."
        fleet.require_same_cluster(document.get("nodes"), "hostname_override", hosts, self.path, remedy)
        return ours(flags)

    def edited(self, goal: Goal) -> str | None:
        """None if it is as it should be."""
        text = self.read()
        sections = with_flags(*rke_cluster.read_extra_args(text, self.path), goal.names, goal.flags)
        new = rke_cluster.with_extra_args(text, self.path, *sections)
        return None if new == text else new

    def require_writable(self) -> None:
        real = os.path.realpath(os.path.expanduser(self.path))
        if not (os.access(real, os.W_OK) and os.access(os.path.dirname(real), os.W_OK)):
            raise self._unusable(f"{self.path} or its directory is read-only.")

    def write(self, text: str) -> None:
        try:
            write_atomically(os.path.expanduser(self.path), encode(text))
        except NodeError as error:
            raise self._unusable(error.message) from None

    def _unusable(self, message: str) -> CpuManagerError:
        remedy = "Give the path of a writable cluster.yml on the controller in cpu_manager_rke_cluster_file."
        return CpuManagerError(message, remedy, CLUSTER_FILE_UNUSABLE)


def plan(step: Step, pending: list[Host]) -> bool:
    hosts = [host for host in step.hosts() if host.change]
    rolling_back = step.run.playbook == "rollback"
    names = _names_changed_last(hosts) if rolling_back else fleet.names_asked_for(hosts)
    if not names:
        return False
    nodes = fleet.linux_nodes(step.api.items("/api/v1/nodes"))
    others = [node for node in nodes if name_of(node) not in step.run.fleet]
    try:
        goal = Goal(frozenset(names), fleet.shared_flags(hosts, names), [name_of(node) for node in others])
    except CpuManagerError as error:
        if not rolling_back:
            raise
        step.note([CLUSTER_FILE_BEHIND.finding(f"cluster.yml is left as it is. {error.message}", _DRIFT_REMEDY)])
        return False
    if not rolling_back:
        fleet.require_fit(hosts[0].planned, others)
    if step.run.playbook is None:
        return False  # in someone else's play nothing of ours comes last; each host's reminder stands

    if not rolling_back:
        for host in pending:
            flags = overlaid(arguments_of(host.planned.after.snapshot), names, goal.flags)
            if host.planned.switches:
                fleet.with_arguments(host, flags, host.planned.requested)
    if step.variables.rke_cluster_file:
        _check_file(step, ClusterFile(step.variables.rke_cluster_file), goal, hosts)
    step.run.platform_data["goal"] = goal
    return False


def _last_switches(hosts: Sequence[Host]) -> list[ContainerSwitch]:
    records = [host.planned.before.snapshot.journal["last_change"] for host in hosts]
    return [switch for record in records if record for switch in record["switches"] if switch["kind"] == SWITCH]


def _names_changed_last(hosts: Sequence[Host]) -> set[str]:
    return {name for each in _last_switches(hosts) for name in spelled_differently(each["before"], each["after"])}


def _check_file(step: Step, file: ClusterFile, goal: Goal, hosts: Sequence[Host]) -> None:
    """Whatever could keep us from writing it at the end is found before the first cordon."""
    flags = file.flags(hosts)
    if step.run.playbook == "rollback":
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


def conclude(step: Step) -> None:
    goal: Goal | None = step.run.platform_data.get("goal")
    hosts = [host for host in map(step.host, step.run.targets) if host and host.change]
    if goal is None:
        return
    behind = [host.node_name for host in hosts if not _has_reached(step, host, goal)]
    if len(behind) == len(hosts):
        return  # nothing has changed
    if left := behind + _others_behind(step, goal):
        message = (
            f"THE CLUSTER IS PARTLY CONVERTED: the change is not seen on {some(left, 10)}. "
            "`rke up` gives all nodes the same arguments and leaves their state, so it can stop kubelets now."
        )
        step.run.findings.append(PARTLY_CONVERTED.finding(message, "Run on the other nodes before any `rke up`."))

    path = step.variables.rke_cluster_file
    if path is None:
        if any(host.planned.switches for host in hosts):
            step.run.findings.append(_behind(goal, "cpu_manager_rke_cluster_file is not set"))
        return
    try:
        _update(step, ClusterFile(path), goal, complete=not behind and not step.halted)
    except CpuManagerError:
        step.run.findings.append(_behind(goal, "it could not be written"))
        raise


def _update(step: Step, file: ClusterFile, goal: Goal, complete: bool) -> None:
    text = file.edited(goal)
    if text is None:
        return
    if not complete:
        step.run.findings.append(_behind(goal, "the run did not finish every targeted node"))
        return
    before = ours(rke_cluster.kubelet_flags(file.read(), file.path), goal.names)
    if not step.action.check_mode:
        file.write(text)
    step.result["changed"] = True
    verb = "would be given" if step.action.check_mode else "now has"
    message = f"{file.path} {verb} the nodes' {', '.join(sorted(spelled_differently(before, goal.flags)))}."
    step.run.findings.append(CLUSTER_FILE_UPDATED.finding(message, "Commit it, if you keep it under version control."))
    if step.action.diff_mode:
        step.result["diff"] = flags_diff(file.path, before, goal.flags)


def _has_reached(step: Step, host: Host, goal: Goal) -> bool:
    predicted = step.action.check_mode and host.status == "planned" and not step.halted
    reading = host.planned.after if predicted else host.reading
    try:
        return reading is not None and not meant_differently(arguments_of(reading.snapshot), goal.flags, goal.names)
    except CpuManagerError:
        return False  # Docker did not answer


def _others_behind(step: Step, goal: Goal) -> list[str]:
    given = settings_from_flags(goal.flags)
    expected = {FIELD_OF_FLAG[name]: given.get(FIELD_OF_FLAG[name]) for name in goal.names}
    try:
        live = concurrently(lambda name: live_settings(step.api, name), goal.others)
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


def compare(step: Step, hosts: list[Host]) -> None:
    path = step.variables.rke_cluster_file
    try:
        if path is None:
            raise CpuManagerError("No file is given.", "Set cpu_manager_rke_cluster_file.")
        flags = ClusterFile(path).flags(hosts)
    except CpuManagerError as error:
        message = f"The nodes were not compared with cluster.yml. {error.message}"
        step.note([PLATFORM_DRIFT.finding(message, error.remedy, severity="warning" if path else "info")])
        return
    for host in hosts:
        assert host.reading
        host.findings += fleet.drift(host.reading, flags, path, _DRIFT_REMEDY)
