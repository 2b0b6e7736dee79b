"""A node's kubelet as it runs now, from the node itself or from as much as the API tells."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

from .._cluster.client import ApiClient, Json
from .._cluster.kubelet_api import live_settings
from .._cluster.nodes import is_ready, name_of
from .._cluster.objects import status_of
from .._common.errors import CpuManagerError
from .._common.findings import Code, Finding
from .._kubelet.admission import Doubt, Managers, Rules, rules_of
from .._kubelet.checkpoint import CpuState
from .._kubelet.cpuset import format_cpuset
from .._kubelet.effective import KubeletInputs, resolve
from .._kubelet.fields import FIELDS, Settings
from .._kubelet.machine import Machine
from .._kubelet.memory_checkpoint import MemoryState, read_memory_state
from .._kubelet.quantity import millicores
from .._kubelet.reservation import allocatable_millicores
from .._kubelet.topology import Topology
from .._kubelet.version import Version
from .._node.cpusets import exclusive
from .._node.isolation import census_of
from .._node.reading import MEMORY_STATE, Reading
from .._report.model import NodeFigures, NodeReport

NODE_NOT_READ = Code("node_not_read", "warning", "A node was not read, so only what the API tells is said of it.")


@dataclass(frozen=True)
class NodeView:
    """Without `settings` the policy is not known. The rules are then those of the static policy, all in doubt."""

    name: str
    rules: Rules
    settings: Settings | None = None
    reading: Reading | None = None
    allocatable_millicores: int | None = None

    @property
    def cpu_state(self) -> CpuState | None:
        return self.reading.cpu_state if self.reading else None

    @property
    def memory_state(self) -> MemoryState | None:
        text = self.reading.snapshot.text(self.reading.state_path(MEMORY_STATE)) if self.reading else None
        with suppress(CpuManagerError):  # `audit` says what is wrong with it
            return read_memory_state(text) if text else None
        return None

    @property
    def cpu_step(self) -> int:
        """A pinned container's CPUs must be a multiple of this."""
        return self.rules.topology.threads_per_core if "full-pcpus-only" in self.rules.cpu_options else 1

    def report(self, host: str) -> NodeReport | None:
        """None if the node was not read."""
        if self.reading is None or self.settings is None:
            return None
        reserved = format_cpuset(self.rules.reserved_cpus) if self.rules.reserved_cpus else None
        return NodeReport(
            host,
            self.name,
            "audited",
            self.reading.flavor.name,
            str(self.reading.inputs.version),
            before=NodeFigures(self.settings, reserved, self.allocatable_millicores),
            cpus=self.rules.topology.rows,
            exclusive=exclusive(self.reading),
            isolation=asdict(census) if (census := census_of(self.reading)) else None,
        )

    def managers(self, living: Collection[str]) -> Managers:
        """With what these pods hold. The kubelet forgets any others before it admits the next pod."""
        state = self.cpu_state
        managers = Managers(self.rules, state, self.memory_state)
        for key in () if state and state.by_container_id else set(managers.holders).difference(living):
            managers.remove(key)
        return managers


def view_of(api: ApiClient, node: Json, reading: Reading | None) -> NodeView:
    """The kubelet knows best what it runs with; its files may have changed since it started."""
    name, status = name_of(node), status_of(node)
    live = live_settings(api, name) if is_ready(node) else None
    settings = None if live is None else {field: live[field] for field in FIELDS if field in live}
    if reading:
        if settings is None:
            settings = reading.running.settings if reading.running else reading.settings
        try:
            rules = _rules(reading.inputs.version, settings, reading.snapshot.machine)
            return NodeView(name, rules, settings, reading, allocatable_millicores(settings, rules.topology))
        except CpuManagerError:
            return unknown_node(name)  # no kubelet runs with these settings
    if settings is None:
        return unknown_node(name)
    cpus = max(millicores(status.get("capacity", {}).get("cpu", 1)) // 1000, 1)
    rules = _rules(Version.parse(status["nodeInfo"]["kubeletVersion"]), settings, Machine(_flat(cpus)))
    layout_decides = (
        rules.memory is not None
        or rules.topology_policy in ("restricted", "single-numa-node")
        or "full-pcpus-only" in rules.cpu_options
    )
    doubt = _not_read("Its cores, NUMA nodes and free CPUs are not known.")
    return NodeView(name, replace(rules, doubt=Doubt(doubt, cpus_only=not layout_decides)), settings)


def unknown_node(name: str = "") -> NodeView:
    return NodeView(name, Rules(_flat(1), frozenset(), doubt=Doubt(_not_read("Its policy is not known."))))


def _rules(version: Version, settings: Settings, machine: Machine) -> Rules:
    return rules_of(resolve(KubeletInputs.from_settings(version, settings)), machine)


def _flat(cpus: int) -> Topology:
    return Topology.from_rows([cpu, 0, cpu, 0] for cpu in range(cpus))


def _not_read(message: str) -> Finding:
    return NODE_NOT_READ.finding(f"The node was not read. {message}", "Let Ansible reach the node, and ask again.")
