"""Reading Node objects, and finding the one that is an inventory host."""

from __future__ import annotations

import difflib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from .._common.errors import CpuManagerError
from .._common.findings import Code
from .._common.wording import some
from .client import ApiClient, Json
from .objects import condition, epoch, labels_of, status_of

NODE_NOT_FOUND = Code("node_not_found", "error", "The cluster has no Node for a host or name.")
NODE_AMBIGUOUS = Code("node_ambiguous", "error", "Several Nodes could be this host.")
NODE_MISMATCH = Code(
    "node_identity_mismatch", "error", "The boot id does not prove that host and Node are one machine."
)

_ROLES = ("control-plane", "controlplane", "master", "etcd")
_ZONE_LABELS = ("topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone")
_NAME_IT = "Check that the kubeconfig is for this host's cluster, or set `cpu_manager_node_name` for the host."


def node_path(name: str) -> str:
    return f"/api/v1/nodes/{quote(name, safe='')}"


def read_node(api: ApiClient, name: str) -> Json:
    node = api.find(node_path(name)) if name.strip(". ") else None
    if node is None:
        raise _no_such_node(name, [name_of(each) for each in api.items("/api/v1/nodes")])
    return node


def name_of(node: Json) -> str:
    return node["metadata"]["name"]


def is_ready(node: Json) -> bool:
    return condition(node, "Ready").get("status") == "True"


def is_cordoned(node: Json) -> bool:
    return bool((node.get("spec") or {}).get("unschedulable"))


def is_control_plane(node: Json) -> bool:
    labels = labels_of(node)
    by_role_label = any(labels.get(f"node-role.kubernetes.io/{role}", "false") != "false" for role in _ROLES)
    return by_role_label or labels.get("kubernetes.io/role") in _ROLES


def zone_of(node: Json) -> str | None:
    return next(filter(None, map(labels_of(node).get, _ZONE_LABELS)), None)


def heartbeat(node: Json) -> float | None:
    """When the kubelet last posted its Ready condition: whole epoch seconds on the node's clock."""
    return epoch(condition(node, "Ready").get("lastHeartbeatTime"))


def boot_id_of(node: Json) -> str:
    return _identifier(node, "bootID")


def same_id(left: str | None, right: str | None) -> bool:
    return bool(_plain_id(left)) and _plain_id(left) == _plain_id(right)


def _identifier(node: Json, key: str) -> str:
    return (status_of(node).get("nodeInfo") or {}).get(key) or ""


def _plain_id(identifier: str | None) -> str:
    return (identifier or "").strip().lower().replace("-", "")


def _short(name: str) -> str:
    """A host name without its domain. An IP address stays whole."""
    return name if name.replace(".", "").isdigit() else name.partition(".")[0]


class NodeIndex:
    def __init__(self, nodes: Iterable[Json]) -> None:
        self.by_name = {name_of(node): node for node in nodes}
        self._by_boot_id: dict[str, list[Json]] = defaultdict(list)
        self._by_alias: dict[str, list[Json]] = defaultdict(list)
        for name, node in self.by_name.items():
            self._by_boot_id[_plain_id(boot_id_of(node))].append(node)
            addresses = [entry.get("address", "") for entry in status_of(node).get("addresses") or ()]
            aliases = {
                alias.lower() for alias in (name, labels_of(node).get("kubernetes.io/hostname"), *addresses) if alias
            }
            for alias in aliases | set(map(_short, aliases)):
                self._by_alias[alias].append(node)

    def booted_as(self, boot_id: str | None) -> list[Json]:
        return self._by_boot_id.get(_plain_id(boot_id), []) if _plain_id(boot_id) else []

    def called(self, names: Sequence[str]) -> list[list[Json]]:
        """The Nodes that answer to these names, in groups from the best kind of match to the worst."""
        lowered = [name.lower() for name in names if name]
        exact = [[self.by_name[name]] for name in lowered if name in self.by_name]
        return exact + [self._by_alias[name] for name in (*lowered, *map(_short, lowered)) if name in self._by_alias]


def match_node(
    nodes_index: NodeIndex,
    names: Sequence[str],
    boot_id: str | None,
    machine_id: str | None,
    explicit: str | None = None,
) -> Json:
    """The Node that is this host. `names` are all that the host goes by, the most telling first."""
    host = next(filter(None, names), "the host")
    if explicit:
        if explicit not in nodes_index.by_name:
            raise _no_such_node(explicit, list(nodes_index.by_name))
        node = nodes_index.by_name[explicit]
        if not same_id(boot_id, boot_id_of(node)):
            raise _mismatch(host, node, boot_id, machine_id)
        return node

    booted = nodes_index.booted_as(boot_id)
    named = nodes_index.called(names)
    # Containers share their host's boot id, so a name decides between them.
    for group in named:
        proven = [node for node in group if same_id(boot_id, boot_id_of(node))]
        if len(proven) == 1:
            return proven[0]
    same_machine = [node for node in booted if same_id(machine_id, _identifier(node, "machineID"))]
    if len(same_machine) == 1:
        return same_machine[0]
    # A kubelet in a container may report no machine id. One that reports another is a neighbour on the same kernel.
    if len(booted) == 1 and not (machine_id and _identifier(booted[0], "machineID") and named):
        return booted[0]
    if len(booted) > 1:
        raise CpuManagerError(
            f"The Nodes {some(sorted(map(name_of, booted)))} share the boot id of {host}, and no name singles one out.",
            "Set `cpu_manager_node_name` for the host.",
            NODE_AMBIGUOUS,
        )
    if named:
        raise _mismatch(host, named[0][0], boot_id, machine_id)
    raise CpuManagerError(f"No Node has the name, address or boot id of {host}.", _NAME_IT, NODE_NOT_FOUND)


def _mismatch(host: str, node: Json, boot_id: str | None, machine_id: str | None) -> CpuManagerError:
    rebooted = same_id(machine_id, _identifier(node, "machineID"))
    return CpuManagerError(
        f"Nothing proves that {host} is the Node {name_of(node)}: the host's boot id is {boot_id or 'unknown'}, "
        f"and the Node's is {boot_id_of(node) or 'unknown'}.",
        "The machine ids agree, so its kubelet may not have started since a reboot: run the `repair` playbook."
        if rebooted
        else _NAME_IT,
        NODE_MISMATCH,
    )


def _no_such_node(name: str, known: list[str]) -> CpuManagerError:
    nearest = difflib.get_close_matches(name, known, 1)
    hint = f"Did you mean {nearest[0]}? " if nearest else ""
    return CpuManagerError(
        f"The cluster has no Node named {name!r}.", f"{hint}Use a name from `kubectl get nodes`.", NODE_NOT_FOUND
    )
