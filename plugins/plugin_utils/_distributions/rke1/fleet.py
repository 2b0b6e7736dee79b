"""RKE1 has one set of arguments for all nodes. What that means for a run, with or without Rancher."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..._change.diagnosis import differences
from ..._change.plan import Change, change_from, require_start
from ..._cluster.client import Json
from ..._cluster.nodes import NodeIndex, name_of
from ..._cluster.objects import annotations_of, status_of
from ..._common.errors import CpuManagerError
from ..._common.findings import Code, Finding, errors_in
from ..._common.wording import some
from ..._fleet.context import Context
from ..._fleet.host import Host
from ..._fleet.variables import PREFIX
from ..._kubelet.flags import FLAG_OF_FIELD, last_value
from ..._kubelet.machine import Machine
from ..._kubelet.quantity import millicores, parse_quantity
from ..._kubelet.settings import Settings
from ..._kubelet.sizing.cores import SIZED_CPUS
from ..._kubelet.topology import Topology
from ..._kubelet.verdict import predict_start
from ..._node.flavor import PLATFORM_DRIFT, UPDATE_OWNER
from ..._node.reading import Reading
from .arguments import meant_differently, names_in, ours, overlaid, spelled_differently
from .flavor import SWITCH, arguments_of, switch_to
from .windows import is_windows

NOT_FOR_ALL = Code("not_for_every_node", "error", "RKE1 gives all nodes the same arguments, and these do not fit all.")
WRONG_SOURCE = Code("wrong_cluster_source", "error", "The cluster.yml or Cluster object describes another cluster.")

# Flags that RKE may give by itself, so a container can have them although its source does not.
_RKE_DEFAULTS = ("feature-gates",)
_ADDRESS_KEYS = ("address", "internal_address", "internalAddress")
_ADDRESS_ANNOTATIONS = ("rke.cattle.io/external-ip", "rke.cattle.io/internal-ip")


@dataclass(frozen=True)
class KnownAs:
    """What RKE's list of nodes may call the targeted hosts."""

    names: Collection[str]
    addresses: Collection[str] = ()


def linux_nodes(nodes: Iterable[Json]) -> list[Json]:
    return [node for node in nodes if not is_windows(node)]


def names_asked_for(hosts: Iterable[Host]) -> set[str]:
    names = set()
    for change in (host.planned for host in hosts):
        names |= {FLAG_OF_FIELD[field] for field in change.requested}
        names |= spelled_differently(arguments_of(change.before.snapshot), arguments_of(change.after.snapshot))
        if change.requested.get("cpuManagerPolicy") == "none":
            names.add(FLAG_OF_FIELD["cpuManagerPolicyOptions"])
    return names


def shared_flags(hosts: Sequence[Host], names: Collection[str]) -> list[str]:
    """One spelling for all. It is that of a node which has it already, so that this node is left alone."""
    model = next((host for host in hosts if not host.planned.replaces_container), hosts[0])
    flags = ours(arguments_of(model.planned.after.snapshot), names)
    for host in hosts:
        own = arguments_of(host.planned.after.snapshot)
        if differing := meant_differently(flags, own, names):
            raise CpuManagerError(
                f"RKE1 gives every node the same arguments, but {model.name} would have {_listed(flags, differing)} "
                f"and {host.name} {_listed(own, differing)}.{_worked_out(host)}",
                "Give one value that fits all nodes. A quantity, as in cpu_manager_kube_reserved, fits any hardware.",
                NOT_FOR_ALL,
            )
    return flags


def _worked_out(host: Host) -> str:
    names = [PREFIX + name for name in host.variables.wanted.per_node]
    return f" Values are worked out for each node by {' and '.join(names)}." if names else ""


def _listed(flags: Sequence[str], names: Collection[str]) -> str:
    return " ".join(ours(flags, names)) or f"no --{', --'.join(sorted(names))}"


def with_arguments(host: Host, flags: Sequence[str], requested: Settings) -> None:
    """Plans the host again, for exactly these flags in place of ours. The caller now sees to their source."""
    earlier = host.planned
    edit = switch_to(earlier.before.snapshot, flags)
    edit = replace(
        earlier.edit,
        switches=(*edit.switches, *(switch for switch in earlier.switches if switch["kind"] != SWITCH)),
        overrides={
            **earlier.edit.overrides,
            "kubelet_container": earlier.before.snapshot.raw["kubelet_container"],
            **edit.overrides,
        },
        findings=tuple(finding for finding in earlier.edit.findings if finding.code != UPDATE_OWNER.name),
    )
    host.change = require_start(change_from(earlier.before, edit, requested), host.variables.allow_unknown)
    host.findings = [finding for finding in host.findings if finding not in earlier.findings]
    host.findings += host.change.findings


def require_fit(change: Change, others: Iterable[Json]) -> None:
    """Of a node that is not targeted we know only how many CPUs and how much memory it has."""
    for (count, memory), names in _by_size(others).items():
        machine = Machine(Topology.from_rows([cpu, 0, cpu, 0] for cpu in range(count)), memory_bytes=memory)
        verdict = predict_start(change.after.inputs, machine, None, None, change.after.root_directory)
        if verdict.starts is False:
            reasons = " ".join(finding.message for finding in errors_in(verdict.findings))
            raise CpuManagerError(
                f"`rke up` gives the same arguments to {some(names)}, outside the target, with {count} CPUs. {reasons}",
                "Give a value that fits all nodes. If those have gaps in their CPU numbers or several NUMA nodes, "
                "target them too.",
                NOT_FOR_ALL,
            )


def require_alike(hosts: Sequence[Host], others: Iterable[Json]) -> None:
    """CPUs that were chosen for the targeted nodes say nothing about a node of another size."""
    if not any(finding.code == SIZED_CPUS.name for host in hosts for finding in host.planned.findings):
        return
    counts = {len(reading.topology.online) for host in hosts for reading in (host.planned.before, host.planned.after)}
    if unlike := [name for (count, __), names in _by_size(others).items() if count not in counts for name in names]:
        raise CpuManagerError(
            f"`rke up` gives the same arguments to {some(unlike)}, outside the target, with another number of CPUs "
            f"than any targeted node.{_worked_out(hosts[0])}",
            f"Target them too; {PREFIX}max_nodes still changes only a few. Or give a reservation that fits all nodes.",
            NOT_FOR_ALL,
        )


def _by_size(nodes: Iterable[Json]) -> dict[tuple[int, int | None], list[str]]:
    found: dict[tuple[int, int | None], list[str]] = {}
    for node in nodes:
        capacity = status_of(node).get("capacity") or {}
        if count := millicores(capacity.get("cpu", "0")) // 1000:
            memory = int(parse_quantity(capacity.get("memory", "0"))) or None
            found.setdefault((count, memory), []).append(name_of(node))
    return found


def known_as(context: Context, hosts: Iterable[Host]) -> KnownAs:
    """With `external-aws`, RKE may leave the name to EC2. It then finds the Node by its address, and so do we."""
    given = [(host.latest, last_value(host.latest.inputs.flags, "hostname-override")) for host in hosts if host.reading]
    addresses = set()
    if unnamed := [reading.snapshot.raw["boot_id"] for reading, name in given if not name]:
        index = NodeIndex(context.api.items("/api/v1/nodes"))  # an audit has not matched hosts to Nodes yet
        for node in (node for boot_id in unnamed for node in index.booted_as(boot_id)):
            addresses |= {entry["address"] for entry in status_of(node).get("addresses") or ()}
            addresses |= {annotations_of(node).get(key, "") for key in _ADDRESS_ANNOTATIONS}
    return KnownAs({name.lower() for __, name in given if name}, {address.lower() for address in addresses if address})


def require_same_cluster(entries: Any, name_key: str, hosts: KnownAs, source: str, remedy: str) -> None:
    """`entries` is RKE's list of nodes. It names each kubelet by `name_key`, or else by the address."""
    nodes = [entry for entry in entries if isinstance(entry, Mapping)] if isinstance(entries, list) else []
    listed = {str(node.get(name_key) or node.get("address")).lower() for node in nodes}
    addresses = {str(node[key]).lower() for node in nodes for key in _ADDRESS_KEYS if node.get(key)}
    if listed and listed.isdisjoint(hosts.names) and addresses.isdisjoint(hosts.addresses):
        raise CpuManagerError(f"{source} lists none of the targeted nodes.", remedy, WRONG_SOURCE)


def drift(reading: Reading, source: Sequence[str], place: str, remedy: str) -> list[Finding]:
    """What RKE would do to this node, given the flags in its source."""
    now = arguments_of(reading.snapshot)
    names = names_in(source) | names_in(now).difference(_RKE_DEFAULTS)
    edit = switch_to(reading.snapshot, overlaid(now, names, source))
    if not edit.switches:
        return []
    later = reading.on(reading.snapshot.assuming(edit.overrides))
    if not (differing := differences(reading.settings, later.settings, "on the node", f"in {place}")):
        message = f"{place} spells the same settings differently, so RKE would restart the kubelet."
        return [PLATFORM_DRIFT.finding(message, "None needed.", severity="info")]
    fatal = " ".join(finding.message for finding in errors_in(later.verdict.findings))
    consequence = f" Once RKE applies that, the kubelet will not start: {fatal}" if fatal else ""
    return [PLATFORM_DRIFT.finding(f"{differing}.{consequence}", remedy)]
