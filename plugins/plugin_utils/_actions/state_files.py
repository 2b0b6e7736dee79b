"""Judging the state files for the two state modules, which also work on a host that has no kubelet."""

from __future__ import annotations

import posixpath
from dataclasses import dataclass, field, replace
from typing import Any

from .._common.errors import CpuManagerError
from .._common.findings import Code, Finding
from .._fleet.node_session import NodeSession
from .._kubelet.checkpoint import read_cpu_state
from .._kubelet.cpuset import format_cpuset, parse_cpuset
from .._kubelet.effective import NEWEST_MINOR, KubeletInputs
from .._kubelet.machine import Machine
from .._kubelet.settings import Settings, merge_settings, needed_changes, normalise_settings
from .._kubelet.topology import Topology
from .._kubelet.verdict import Verdict, predict_start
from .._kubelet.version import Version
from .._node.detection import NO_KUBELET
from .._node.flavor import DEFAULT_ROOT_DIRECTORY
from .._node.reading import CPU_STATE, MEMORY_STATE, Reading
from .._node.snapshot import Probe, Snapshot
from .node_action import FLAVOR_SPEC

VERSION_ASSUMED = Code("version_assumed", "info", "The host has no kubelet to ask, so the newest version is assumed.")

STATE_SPEC: dict[str, dict[str, Any]] = {
    **FLAVOR_SPEC,
    "path": {"type": "str"},
    "settings": {"type": "dict"},
    "online_cpus": {"type": "raw"},
    "kubelet_version": {"type": "raw"},
}


@dataclass(frozen=True)
class StateFiles:
    """`paths` and `texts` are by the files' usual names. `in_use`: a healthy kubelet is writing them."""

    paths: dict[str, str]
    texts: dict[str, str | None] = field(repr=False)
    verdict: Verdict
    in_use: bool
    findings: list[Finding]

    def as_result(self) -> dict[str, Any]:
        text = self.texts[CPU_STATE]
        try:
            state = read_cpu_state(text) if text else None
        except CpuManagerError:
            state = None  # the findings say what is wrong with it
        return {
            "path": self.paths[CPU_STATE],
            "exists": text is not None,
            "policy": state.policy if state else None,
            "format": state.format if state else None,
            "default_cpus": format_cpuset(state.default_cpus) if state else None,
            "entries": {
                pod: {container: format_cpuset(cpus) for container, cpus in containers.items()}
                for pod, containers in (state.entries if state else {}).items()
            },
            "compatible": self._compatible(),
            "conflicts": [self.paths[name] for name in self.verdict.resets],
            "starts": self.verdict.starts,
            "findings": [finding.as_dict() for finding in self.findings],
        }

    def _compatible(self) -> bool | None:
        if self.verdict.resets:
            return None if self.verdict.starts is None else False
        # A fatal configuration keeps the kubelet from ever judging its state.
        return True if self.verdict.starts or not any(self.texts.values()) else None


def judge_state(session: NodeSession, options: dict[str, Any]) -> StateFiles:
    settings = normalise_settings(options["settings"])
    version = Version.parse(options["kubelet_version"]) if options["kubelet_version"] else None
    online = _online_cpus(options["online_cpus"])
    path = options["path"]
    if path and not path.startswith("/"):
        raise CpuManagerError(f'The path "{path}" is not absolute.', "Give the state file's full path on the node.")
    if path:
        session.probe += Probe(files=(path,), root_directories=(posixpath.dirname(path),))

    def think(snapshot: Snapshot) -> StateFiles:
        reading = _kubelet_if_needed(session, snapshot, optional=bool(settings))
        cpu_path = path or (reading.state_path(CPU_STATE) if reading else f"{DEFAULT_ROOT_DIRECTORY}/{CPU_STATE}")
        directory = posixpath.dirname(cpu_path)
        paths = {CPU_STATE: cpu_path, MEMORY_STATE: posixpath.join(directory, MEMORY_STATE)}
        texts = {name: snapshot.text(state_path) for name, state_path in paths.items()}

        findings = []
        if version is None and reading is None:
            message = f"There is no kubelet here, so the file is judged for 1.{NEWEST_MINOR}."
            findings.append(VERSION_ASSUMED.finding(message, "Give `kubelet_version`."))
        inputs = _inputs(
            reading, settings, version or (reading.inputs.version if reading else Version(1, NEWEST_MINOR))
        )
        verdict = predict_start(inputs, _machine(snapshot, online), texts[CPU_STATE], texts[MEMORY_STATE], directory)
        in_use = bool(reading and not reading.is_down and reading.state_path(CPU_STATE) == posixpath.normpath(cpu_path))
        return StateFiles(paths, texts, verdict, in_use, [*verdict.findings, *findings])

    return session.look(think)


def _kubelet_if_needed(session: NodeSession, snapshot: Snapshot, optional: bool) -> Reading | None:
    try:
        return session.understood(snapshot)
    except CpuManagerError as error:
        if optional and error.code == NO_KUBELET and not snapshot.kubelets:
            return None
        if error.code == NO_KUBELET:
            raise CpuManagerError(error.message, f"{error.remedy} Or give `settings`.", NO_KUBELET) from None
        raise


def _inputs(reading: Reading | None, settings: Settings, version: Version) -> KubeletInputs:
    if reading is None:
        return KubeletInputs.from_settings(version, merge_settings({}, settings))
    if not settings:
        return replace(reading.inputs, version=version)
    config = merge_settings(reading.effective.config, needed_changes(reading.settings, settings))
    inputs = KubeletInputs.from_settings(version, config, reading.inputs.distribution)
    return replace(inputs, workload_partitioning=reading.inputs.workload_partitioning)


def _online_cpus(given: Any) -> frozenset[int] | None:
    if given in (None, ""):
        return None
    try:
        return parse_cpuset(normalise_settings({"reservedSystemCPUs": given})["reservedSystemCPUs"] or "")
    except CpuManagerError as error:
        raise CpuManagerError(error.message.replace("reservedSystemCPUs", "online_cpus"), error.remedy) from None


def _machine(snapshot: Snapshot, online: frozenset[int] | None) -> Machine:
    machine = snapshot.machine
    if online is None:
        return machine
    if online <= machine.topology.online:
        return replace(machine, topology=Topology.from_rows(row for row in machine.topology.rows if row[0] in online))
    # CPUs that this host does not have: each is taken for a core of its own.
    return Machine(Topology.from_rows([cpu, 0, cpu, 0] for cpu in online))
