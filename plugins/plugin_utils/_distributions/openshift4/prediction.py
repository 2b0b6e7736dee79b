"""A node as the API server shows it, and what it would do after a change.

Without SSH the numbers of its CPUs are not known, only their count. So a verdict is asked for each numbering that
the node may have, and stands only if they all agree.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..._cluster.client import ApiClient, ApiError, Json, concurrently
from ..._cluster.kubelet_api import live_settings
from ..._cluster.nodes import is_ready, name_of, node_path
from ..._cluster.objects import status_of
from ..._common.errors import CpuManagerError
from ..._common.findings import Code, Finding, errors_in
from ..._kubelet.cpuset import format_cpuset, parse_cpuset
from ..._kubelet.effective import KubeletInputs, resolve
from ..._kubelet.fields import FLAG_OF_RELATED_FIELD, Settings, go_boolean
from ..._kubelet.no_effect import no_effect_findings
from ..._kubelet.quantity import millicores, parse_quantity
from ..._kubelet.reservation import reserved_memory_bytes, reserved_millicores
from ..._kubelet.settings import same_value, settings_from_configz
from ..._kubelet.topology import Topology
from ..._kubelet.verdict import Machine, Verdict, predict_start
from ..._kubelet.version import Version
from ..._planning.interface import NodeChange, Pinning
from .change import PoolChange
from .drop_ins import outlook_of
from .machine_config import DEFAULT_SIZING, FILE_FIELDS, Outlook, kubelet_conf, settings_in, turns_smt_off
from .pool import Pool, machine_state, version_of

LAYOUT_UNKNOWN = Code("cpu_layout_unknown", "warning", "The answer depends on hardware that the API does not show.")

_METRIC = re.compile(r"^machine_cpu_(cores|physical_cores|sockets)(?:\{.*\})? ([0-9]{1,5})\b", re.MULTILINE)
_AUDIT_IT = "Read the layout with `lscpu -e` on the node."


@dataclass(frozen=True)
class NodeView:
    """`booted` is the rendered configuration that the node runs. What is None could not be read."""

    raw: Json = field(repr=False)
    booted: Outlook
    document: Json = field(repr=False)  # its kubelet.conf
    live: Json | None = field(default=None, repr=False)
    cores: int | None = None
    sockets: int | None = None
    workload_partitioning: bool = False

    @property
    def name(self) -> str:
        return name_of(self.raw)

    @property
    def cpus(self) -> int:
        return max(1, millicores(status_of(self.raw).get("capacity", {}).get("cpu", "0")) // 1000)

    @property
    def allocatable_millicores(self) -> int:
        return millicores(status_of(self.raw).get("allocatable", {}).get("cpu", "0"))

    @property
    def settings(self) -> Settings:
        if self.live is None:
            return self.booted.all_settings
        return {name: value for name, value in settings_from_configz(self.live).items() if name != "featureGates"}


@dataclass(frozen=True)
class Prediction:
    """`allocatable_millicores` is None unless it is certain; `change` has the least that it can be."""

    settings: Settings
    starts: bool | None
    findings: tuple[Finding, ...]
    allocatable_millicores: int | None = None
    change: NodeChange = NodeChange()


def view_nodes(api: ApiClient, pool: Pool, with_cores: bool) -> list[NodeView]:
    """The metrics that tell the cores run to megabytes on a busy node, so they are read only on request."""
    read = {name: (outlook_of(config), kubelet_conf(config)) for name, config in _running_configs(pool).items()}

    def view(node: Json) -> NodeView:
        seen = NodeView(
            node, *read[machine_state(node, "currentConfig")], workload_partitioning=pool.workload_partitioning
        )
        if not is_ready(node):
            return seen
        seen = replace(seen, live=live_settings(api, seen.name))
        return with_metrics(seen, _metrics(api, seen.name)) if with_cores else seen

    return concurrently(view, pool.nodes)


def needs_cores(pool: Pool, change: PoolChange) -> bool:
    settings = change.outlook.settings
    switches = any(turns_smt_off(config) != change.outlook.nosmt for config in _running_configs(pool).values())
    return switches or bool(settings.get("cpuManagerPolicyOptions") or settings.get("topologyManagerPolicy"))


def _running_configs(pool: Pool) -> dict[str, Json]:
    names = {machine_state(node, "currentConfig") for node in pool.nodes}
    return {name: pool.machine_configs.get(name, pool.rendered) for name in names}


def _metrics(api: ApiClient, name: str) -> str:
    try:
        return api.text(f"{node_path(name)}/proxy/metrics/cadvisor")
    except ApiError:
        return ""


def with_metrics(node: NodeView, text: str) -> NodeView:
    """On x86 cAdvisor's "physical cores" are the distinct core ids, which repeat in every socket."""
    found = {name: int(value) for name, value in _METRIC.findall(text)}
    core_ids, sockets = found.get("physical_cores", 0), found.get("sockets", 0)
    if found.get("cores") != node.cpus or not (core_ids and sockets):
        return node
    is_x86 = status_of(node.raw).get("nodeInfo", {}).get("architecture") == "amd64"
    cores = core_ids * sockets
    trusted = core_ids <= node.cpus if sockets == 1 else is_x86 and node.cpus in (cores, 2 * cores)
    return replace(node, cores=cores if trusted else None, sockets=sockets)


def predict(node: NodeView, change: PoolChange, version: Version | None = None) -> Prediction:
    """Every change is a reboot, at which OpenShift deletes the state files, so those are no concern."""
    settings, inputs = kubelet_after(node, change, version)
    layouts = _layouts(node, change.outlook.nosmt)
    verdicts = [predict_start(inputs, _machine(node, layout, settings), None) for layout in layouts]
    findings = list(verdicts[0].findings)
    starts = verdicts[0].starts
    if len({verdict.starts for verdict in verdicts}) > 1:
        starts, findings = None, [_numbering_doubt(layouts, verdicts)]
    elif starts and (doubts := list(_numa_doubts(node, settings))):
        starts, findings = None, [*findings, *doubts]
    if starts is False:
        return Prediction(settings, False, tuple(finding.on(node.name) for finding in findings))

    findings += no_effect_findings(resolve(inputs), change.expected)
    counts = sorted({len(layout.online) for layout in layouts})
    if len(counts) > 1:
        findings.append(
            LAYOUT_UNKNOWN.finding(
                f"The effect of SMT on this node cannot be told: it will have {' or '.join(map(str, counts))} CPUs. "
                f"Capacity is judged for {counts[0]}.",
                _AUDIT_IT,
            )
        )
    allocatable = max(0, 1000 * counts[0] - reserved_millicores(settings))
    is_certain = len(counts) == 1 and _knows_reservation(node, change.outlook)
    planned = NodeChange(
        allocatable_millicores=allocatable,
        allocatable_memory=_allocatable_memory(node, inputs),
        pinning=_pinning(settings, layouts, verdicts),
        resets_state=True,
    )
    findings = [finding.on(node.name) for finding in findings]
    return Prediction(settings, starts, tuple(findings), allocatable if is_certain else None, planned)


def kubelet_after(node: NodeView, change: PoolChange, version: Version | None = None) -> tuple[Settings, KubeletInputs]:
    settings = {**change.outlook.settings, "systemReserved": _system_reserved(node, change.outlook)}
    inputs = _inputs(node, settings, change.related or {}, version or version_of(node.raw))
    return settings, replace(inputs, drop_ins=[(each.path, _unmanaged(each.document)) for each in change.drop_ins])


def possible_machines(node: NodeView, change: PoolChange) -> list[Machine]:
    return [_machine(node, layout, {}) for layout in _layouts(node, change.outlook.nosmt)]


def pinning_today(node: NodeView) -> Pinning | None:
    """By the kubelet's own word where it can be asked."""
    if node.settings.get("cpuManagerPolicy") != "static":
        return None
    return predict(node, PoolChange(replace(node.booted, settings=settings_in(node.settings)), {})).change.pinning


def _unmanaged(drop_in: Mapping[str, Any]) -> Json:
    """What the outlook does not hold already, such as a reserved cgroup."""
    return {name: value for name, value in drop_in.items() if name not in (*FILE_FIELDS, "systemReserved")}


def _system_reserved(node: NodeView, outlook: Outlook) -> dict[str, str]:
    if outlook.sizing is not None:
        return dict(outlook.sizing)
    automatic = node.settings.get("systemReserved", {}) if node.booted.sizing is None else {}
    return {**DEFAULT_SIZING, **automatic}


def _knows_reservation(node: NodeView, outlook: Outlook) -> bool:
    if outlook.sizing is not None or outlook.settings.get("reservedSystemCPUs"):
        return True
    as_today = node.booted.sizing is None and node.booted.nosmt == outlook.nosmt
    return as_today and "cpu" in node.settings.get("systemReserved", {})


def _inputs(node: NodeView, settings: Settings, related: Json, version: Version) -> KubeletInputs:
    # Reserved cgroups are taken only from the KubeletConfig: the operator drops its own where they would be fatal.
    document = {name: node.document[name] for name in ("featureGates", "evictionHard") if node.document.get(name)}
    document.update({name: related[name] for name in FLAG_OF_RELATED_FIELD if related.get(name)})
    inputs = KubeletInputs.from_settings(version, {**document, **settings}, "openshift4")
    return replace(inputs, config_path="the KubeletConfig", workload_partitioning=node.workload_partitioning)


def _layouts(node: NodeView, nosmt: bool) -> list[Topology]:
    """What the node's CPUs may be after the change, fewest first. Sockets and NUMA nodes are not told apart."""
    count = node.cpus
    plain = _numbered(count, count)
    if node.booted.nosmt:
        spread, adjacent = _numbered(2 * count, count), _numbered(2 * count, count, adjacent=True)
        machines = [(plain, plain), (plain, spread), (adjacent.without_smt(), adjacent)]
    else:
        cores = [node.cores] if node.cores else [count] if count % 2 else [count // 2, count]
        possible = [_numbered(count, each, adjacent) for each in cores for adjacent in (False, True)]
        machines = [(each, each) for each in possible]
    # The kubelet that runs today has accepted its list, which rules out numberings that lack those CPUs.
    listed = _listed(node.settings)
    machines = [pair for pair in machines if listed <= pair[0].online] or machines
    after = [whole.without_smt() if nosmt else whole for __, whole in machines]
    return sorted(dict.fromkeys(after), key=lambda layout: len(layout.online))


def _numbered(cpus: int, cores: int, adjacent: bool = False) -> Topology:
    """Servers number one thread of every core first; many virtual machines number a core's threads together."""
    threads = -(-cpus // cores)
    paired = (cpus - cores) // max(1, threads - 1) * threads  # where cores differ, those with SMT come first

    def core_of(cpu: int) -> int:
        if not adjacent:
            return cpu % cores
        return cpu // threads if cpu < paired else paired // threads + cpu - paired

    return Topology.from_rows([cpu, 0, core_of(cpu), 0] for cpu in range(cpus))


def _listed(settings: Settings) -> frozenset[int]:
    try:
        return parse_cpuset(settings.get("reservedSystemCPUs") or "")
    except CpuManagerError:
        return frozenset()


def _memory(node: NodeView, amount: str) -> int | None:
    told = status_of(node.raw).get(amount, {}).get("memory")
    return int(parse_quantity(told)) if told else None


def _numa_named(settings: Settings) -> set[int]:
    if settings.get("memoryManagerPolicy") != "Static":
        return set()
    return {item.get("numaNode") or 0 for item in settings.get("reservedMemory") or ()}


def _machine(node: NodeView, layout: Topology, settings: Settings) -> Machine:
    """It is given every NUMA node that the settings name; `_numa_doubts` owns up to that."""
    memory, numa = _memory(node, "capacity"), {0, *_numa_named(settings)}
    return Machine(layout, dict.fromkeys(numa, (memory or 0) // len(numa)), memory_bytes=memory)


def _numbering_doubt(layouts: Sequence[Topology], verdicts: Sequence[Verdict]) -> Finding:
    possible = " or ".join(dict.fromkeys(format_cpuset(layout.online) for layout in layouts))
    reasons = [finding.message for verdict in verdicts for finding in errors_in(verdict.findings)]
    return LAYOUT_UNKNOWN.finding(
        f"The node's CPUs will be {possible}; the API does not show which. In one case: {''.join(reasons[:1])}",
        f"{_AUDIT_IT} A quantity in systemReserved does not depend on it.",
    )


def _numa_doubts(node: NodeView, settings: Settings) -> Iterator[Finding]:
    def is_new(name: str) -> bool:
        return not same_value(name, settings.get(name), node.settings.get(name))

    subjects = []
    if unseen := _numa_named(settings) - _numa_named(node.settings) - {0}:
        subjects.append(f"reservedMemory names NUMA node {format_cpuset(frozenset(unseen))}")
    aligns = go_boolean(settings.get("cpuManagerPolicyOptions", {}).get("align-by-socket"))
    if aligns and is_new("cpuManagerPolicyOptions") and node.sockets != 1:
        subjects.append("align-by-socket needs a NUMA node for each socket")
    if is_new("topologyManagerPolicy") and settings.get("topologyManagerPolicy") and (node.sockets or 0) > 8:
        subjects.append(f"A topology policy allows 8 NUMA nodes, there are {node.sockets} sockets")
    for subject in subjects:
        yield LAYOUT_UNKNOWN.finding(f"{subject}, and the API does not show a node's NUMA nodes.", _AUDIT_IT)


def _allocatable_memory(node: NodeView, after: KubeletInputs) -> int | None:
    capacity, allocatable = _memory(node, "capacity"), _memory(node, "allocatable")
    before = replace(_inputs(node, node.settings, {}, after.version), drop_ins=after.drop_ins)
    was, will_be = (reserved_memory_bytes(resolve(inputs), capacity) for inputs in (before, after))
    if allocatable is None or was is None or will_be is None or was == will_be:
        return None
    return max(0, allocatable + was - will_be)


def _pinning(settings: Settings, layouts: Sequence[Topology], verdicts: Sequence[Verdict]) -> Pinning | None:
    """Without the topology manager's policy, since the API does not show a node's NUMA nodes."""
    options = settings.get("cpuManagerPolicyOptions", {})
    whole_cores, strict = (
        bool(go_boolean(options.get(name))) for name in ("full-pcpus-only", "strict-cpu-reservation")
    )
    for layout, verdict in zip(layouts, verdicts, strict=True):
        if verdict.reserved_cpus is not None:
            return Pinning.from_switches(
                layout, verdict.reserved_cpus, full_pcpus_only=whole_cores, strict_cpu_reservation=strict
            )
    return None
