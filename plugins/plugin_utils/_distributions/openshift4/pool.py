"""A MachineConfigPool with its nodes, and the objects that decide its kubelet.conf."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ..._cluster.client import ApiClient, ApiError, Json, concurrently
from ..._cluster.nodes import name_of
from ..._cluster.objects import annotations_of, condition, labels_of, status_of
from ..._common.errors import CpuManagerError
from ..._common.findings import Code
from ..._common.selectors import matches, parse_selector
from ..._common.wording import nearest, shown
from ..._kubelet.version import Version
from ..._node.flavor import OWNED_ELSEWHERE
from ..._planning.interface import parse_max_unavailable
from .annotations import Progress, progress_of
from .machine_config import GROUP, KUBELET_CONF, ROLE_LABEL, file_paths, file_text, path_of, spec_of
from .owners import profile_behind
from .profile import PROFILE, Profile, parts_of, profile_path

NO_POOL = Code("pool_not_found", "error", "The cluster has no such MachineConfigPool.")
POOL_UNSETTLED = Code("pool_not_settled", "error", "The pool is updating or degraded, or has a node that is down.")

HOSTED_PLACE = (
    "In the management cluster, put a KubeletConfig in a ConfigMap under the key config, and name that in the "
    "NodePool's spec.config. A PerformanceProfile goes under the key tuning, and in spec.tuningConfig."
)
SUFFIX = f"{GROUP}/mc-name-suffix"

# From OpenShift 4.15 the MachineConfigs of all other roles win over those of worker. Before, only names count.
_WORKER_FIRST_FROM_MINOR = 28
_INFRASTRUCTURE = "/apis/config.openshift.io/v1/infrastructures/cluster"


@dataclass(frozen=True)
class Pool:
    """`machine_configs` has the pool's sources, its rendered one, those that its nodes run, and our nosmt.

    `contested` has the nodes that would be the pool's, were they not in several custom pools, and those pools.
    `profiles` has the PerformanceProfiles behind its sources, as far as they can be read.
    """

    raw: Json = field(repr=False)
    pools: Sequence[Json] = field(repr=False)
    nodes: Sequence[Json] = field(repr=False)
    kubelet_configs: Sequence[Json] = field(repr=False)
    machine_configs: Mapping[str, Json] = field(repr=False)
    single_node: bool = False
    workload_partitioning: bool = False
    contested: Mapping[str, Sequence[str]] = field(default_factory=dict)
    profiles: Sequence[Json] = field(default=(), repr=False)

    @property
    def name(self) -> str:
        return name_of(self.raw)

    @property
    def paused(self) -> bool:
        return is_paused(self.raw)

    @property
    def progress(self) -> Progress | None:
        return progress_of(self.raw)

    @property
    def paused_by_others(self) -> bool:
        return self.paused and not (self.progress and self.progress.paused)

    @property
    def rendered(self) -> Json:
        return self.machine_configs[target_of(self.raw)]

    @property
    def width(self) -> int:
        given = spec_of(self.raw).get("maxUnavailable")
        return 1 if given in (None, 0, "0%") else parse_max_unavailable(given, len(self.nodes))

    @cached_property
    def merges_worker_first(self) -> bool:
        return all(version_of(node).at_least(1, _WORKER_FIRST_FROM_MINOR) for node in self.nodes)

    def rank(self, role: str | None, name: str) -> tuple[bool, str]:
        """A MachineConfig's place in the operator's merge."""
        return self.merges_worker_first and role != "worker", name

    def rank_of_generated(self, kubelet_config: str) -> tuple[bool, str]:
        """Of the MachineConfig that the operator has made of it, or will make."""
        made = [each for each in self.sources if generator_of(each) == kubelet_config]
        if made:
            return self.rank(role_of(made[-1]), name_of(made[-1]))
        rivals = [each for each in self.kubelet_configs if selects(each, self.raw) and name_of(each) != kubelet_config]
        numbers = [annotations_of(each).get(SUFFIX, "") for each in rivals]
        suffix = f"-{max(int(each) if each.isdecimal() else 0 for each in numbers) + 1}" if rivals else ""
        return self.rank(self.name, generated_name(self.name) + suffix)

    def overriding(self, path: str, kubelet_config: str, without: str | None = None) -> Json | None:
        """The source that gives this file although the KubeletConfig does too."""
        place = self.rank_of_generated(kubelet_config)
        later = [each for each in self.sources if self.rank(role_of(each), name_of(each)) > place]
        later = [each for each in later if without is None or generator_of(each) != without]
        return next((each for each in reversed(later) if path in file_paths(each)), None)

    @cached_property
    def sources(self) -> list[Json]:
        """In the order of the operator's merge, where the last to name a file gives all of it."""
        present = [self.machine_configs[name] for name in source_names(self.raw) if name in self.machine_configs]
        return sorted(present, key=lambda each: self.rank(role_of(each), name_of(each)))

    def last_to_write(self, path: str, without: str | None = None) -> Json | None:
        """The source that gives this file, were it not for the KubeletConfig `without`."""
        writers = [each for each in self.sources if file_text(each, path) is not None]
        writers = [each for each in writers if without is None or generator_of(each) != without]
        # Where the operator's result contradicts our idea of its order, the result counts.
        if without is None and not self.progress:
            result = file_text(self.rendered, path)
            writers = [each for each in writers if file_text(each, path) == result] or writers
        return writers[-1] if writers else None

    def winner(self, without: str | None = None) -> Json | None:
        """The KubeletConfig that gives the pool's kubelet.conf."""
        source = self.last_to_write(KUBELET_CONF, without)
        return self.find("KubeletConfig", generator_of(source) or "") if source else None

    def profile_of(self, kubelet_config: Json | None) -> Profile | None:
        found = self.find(PROFILE, profile_behind(kubelet_config) or "")
        return Profile(found, kubelet_config) if found and kubelet_config else None

    def unrendered(self) -> list[Json]:
        """KubeletConfigs that select the pool, and are not among its sources yet."""
        rendered = set(map(generator_of, self.sources))
        return [each for each in self.kubelet_configs if selects(each, self.raw) and name_of(each) not in rendered]

    def find(self, kind: str, name: str) -> Json | None:
        """An object that is being deleted counts as gone."""
        known = {"KubeletConfig": self.kubelet_configs, PROFILE: self.profiles}.get(kind, self.machine_configs.values())
        found = next((each for each in known if name_of(each) == name), None)
        return None if found is None or found["metadata"].get("deletionTimestamp") else found

    def spec(self, kind: str, name: str) -> Json | None:
        return state_of(kind, self.find(kind, name))


def state_of(kind: str, item: Json | None) -> Json | None:
    """What a `Write` holds of an object."""
    return None if item is None else parts_of(item) if kind == PROFILE else spec_of(item)


def read_pool(api: ApiClient, name: str) -> Pool:
    listing = api.find(path_of("MachineConfigPool"))
    cluster = status_of(api.find(_INFRASTRUCTURE) or {})
    if cluster.get("controlPlaneTopology") == "External":
        message = "The cluster has a hosted control plane, so NodePools decide its nodes' settings."
        raise CpuManagerError(message, HOSTED_PLACE, OWNED_ELSEWHERE)
    if listing is None:
        raise CpuManagerError(
            "The cluster has no MachineConfigPools, so it is not OpenShift 4.",
            "Check the kubeconfig. MicroShift keeps the settings in /etc/microshift/config.yaml on its host.",
            NO_POOL,
        )
    pools = {name_of(each): each for each in listing["items"]}
    if name not in pools:
        meant = nearest(name, pools)
        remedy = f"Did you mean {meant}?" if meant else f"Use one of {', '.join(pools)}."
        raise CpuManagerError(f"The cluster has no MachineConfigPool {shown(name)}.", remedy, NO_POOL)
    raw = pools[name]
    every_node = list(api.items("/api/v1/nodes"))
    nodes = members(raw, listing["items"], every_node)
    running = (machine_state(node, "currentConfig") for node in nodes)
    names = sorted({target_of(raw), nosmt_name(name), *source_names(raw), *running} - {""})
    found = concurrently(lambda each: api.find(path_of("MachineConfig", each)), names)
    machine_configs = {name_of(each): each for each in found if each}
    if target_of(raw) not in machine_configs:
        raise CpuManagerError(
            f"The operator has rendered no configuration for the pool {name}.",
            f"Wait for it, or see `oc describe mcp {name}`.",
            POOL_UNSETTLED,
        )
    kubelet_configs = list(api.items(path_of("KubeletConfig")))
    generators = set(map(generator_of, machine_configs.values()))
    return Pool(
        raw,
        listing["items"],
        nodes,
        kubelet_configs,
        machine_configs,
        single_node=cluster.get("controlPlaneTopology") == "SingleReplica",
        workload_partitioning=cluster.get("cpuPartitioning") == "AllNodes",
        contested=_contested(raw, listing["items"], every_node),
        profiles=list(_read_profiles(api, (each for each in kubelet_configs if name_of(each) in generators))),
    )


def _read_profiles(api: ApiClient, kubelet_configs: Iterable[Json]) -> Iterator[Json]:
    for name in filter(None, map(profile_behind, kubelet_configs)):
        try:
            yield from filter(None, [api.find(profile_path(name))])
        except ApiError as error:
            if error.status != 403:  # the role that 0.1.0 shipped lacks this right, and must keep working
                raise


def members(pool: Json, pools: Iterable[Json], nodes: Iterable[Json]) -> list[Json]:
    """A node that several pools select is in master, or else in the custom one. With two custom ones it is in none."""
    claims = _claims_for(pool, pools, nodes)
    return sorted((node for node, custom in claims if len(custom) < 2), key=name_of)


def _contested(pool: Json, pools: Iterable[Json], nodes: Iterable[Json]) -> dict[str, list[str]]:
    return {name_of(node): custom for node, custom in _claims_for(pool, pools, nodes) if len(custom) > 1}


def _claims_for(pool: Json, pools: Iterable[Json], nodes: Iterable[Json]) -> Iterator[tuple[Json, list[str]]]:
    """Each Linux node to which no pool has a better claim, with the custom pools that select it."""
    selectors = {name_of(each): spec_of(each).get("nodeSelector") for each in pools}
    for node in nodes:
        names = [name for name, selector in selectors.items() if _chooses(selector, labels_of(node))]
        custom = sorted(set(names) - {"master", "worker"})
        strongest = ["master"] if "master" in names else custom or names
        if name_of(pool) in strongest and labels_of(node).get("kubernetes.io/os") != "windows":
            yield node, custom


def selects(kubelet_config: Json, pool: Json) -> bool:
    return _chooses(spec_of(kubelet_config).get("machineConfigPoolSelector"), labels_of(pool))


def takes_role(pool: Json, role: str) -> bool:
    return _chooses(spec_of(pool).get("machineConfigSelector"), {ROLE_LABEL: role})


def _chooses(raw: Json | None, labels: Mapping[str, str]) -> bool:
    """To the operator an empty selector matches nothing."""
    selector = parse_selector(raw)
    return bool(selector) and matches(selector, labels)


def generated_name(role: str) -> str:
    return f"99-{role}-generated-kubelet"


def nosmt_name(pool: str) -> str:
    return f"99-{pool}-cpu-manager-nosmt"


def is_paused(pool: Json) -> bool:
    return bool(spec_of(pool).get("paused"))


def target_of(pool: Json) -> str:
    return (spec_of(pool).get("configuration") or {}).get("name") or ""


def source_names(pool: Json) -> list[str]:
    return [each["name"] for each in (spec_of(pool).get("configuration") or {}).get("source") or ()]


def role_of(machine_config: Json) -> str | None:
    return labels_of(machine_config).get(ROLE_LABEL)


def generator_of(machine_config: Json) -> str | None:
    owners = machine_config["metadata"].get("ownerReferences") or ()
    return next((owner["name"] for owner in owners if owner.get("kind") == "KubeletConfig"), None)


def version_of(node: Json) -> Version:
    told = (status_of(node).get("nodeInfo") or {}).get("kubeletVersion")
    if not told:
        message = f"The kubelet of {name_of(node)} has never reported to the cluster."
        raise CpuManagerError(message, "Wait until it has joined, or delete the Node.", POOL_UNSETTLED)
    return Version.parse(told)


def machine_state(node: Json, key: str) -> str:
    """What the operator's daemon says: `currentConfig`, `desiredConfig`, `state` or `reason`."""
    return annotations_of(node).get(f"{GROUP}/{key}", "")


def failure_on(node: Json) -> str | None:
    state = machine_state(node, "state")
    if state not in ("Degraded", "Unreconcilable"):
        return None
    return f"{state}: {' '.join(machine_state(node, 'reason').split()).rstrip('.') or 'no reason given'}"


def is_done(node: Json, target: str) -> bool:
    on_target = machine_state(node, "currentConfig") == machine_state(node, "desiredConfig") == target
    return on_target and machine_state(node, "state") == "Done"


def is_updated(pool: Json) -> bool:
    """The condition Updated stays true for some seconds after a change, so it alone proves nothing."""
    status = status_of(pool)
    return (
        status.get("observedGeneration") == pool["metadata"].get("generation")
        and (status.get("configuration") or {}).get("name") == target_of(pool)
        and status.get("updatedMachineCount", 0) == status.get("machineCount", 0)
        and condition(pool, "Updated").get("status") == "True"
    )


def degraded_lines(item: Json) -> list[str]:
    """Every line of every Degraded condition that holds."""
    return [
        f"{each['type']}: {line.strip()}"
        for each in status_of(item).get("conditions") or ()
        if each.get("type", "").endswith("Degraded") and each.get("status") == "True"
        for line in (each.get("message") or each.get("reason") or "no reason given").splitlines()
        if line.strip()
    ]


def failure_of(kubelet_config: Json) -> str | None:
    """Its conditions are a history, and whether a Failure has the status True depends on the release."""
    history = status_of(kubelet_config).get("conditions") or ()
    outcomes = [each for each in history if each.get("type") in ("Success", "Failure")]
    if not outcomes or outcomes[-1]["type"] == "Success":
        return None
    return str(outcomes[-1].get("message") or "no reason given").rstrip(".")
