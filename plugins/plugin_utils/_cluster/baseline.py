"""What ran on some nodes before a change."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from .._common.errors import CpuManagerError
from .client import ApiClient, Json, concurrently
from .drain import must_leave
from .nodes import boot_id_of, node_path
from .objects import annotations_of, full_name, namespaced, status_of, uid_of
from .pods import controller_of, is_mirror, is_pod_ready, node_of, phase_of, pods_on_all, read_owner
from .rejections import is_rejected, recorded_rejections


@dataclass(frozen=True)
class PodBefore:
    """`name` is "namespace/name". `uid` is the kubelet's, which for a static pod is not its mirror's."""

    name: str
    uid: str
    node: str
    phase: str
    ready: bool
    static: bool
    owner: Json
    containers: str = ""  # their ids
    boot_id: str = ""  # the node's

    @classmethod
    def of(cls, pod: Json, boot_id: str = "") -> PodBefore:
        static = is_mirror(pod)
        owner = {} if static else _reference(controller_of(pod))
        ids = " ".join(status.get("containerID", "") for status in status_of(pod).get("containerStatuses") or ())
        identity = (full_name(pod), kubelet_uid(pod), node_of(pod))
        return cls(*identity, phase_of(pod), is_pod_ready(pod), static, owner, ids.strip(), boot_id)

    @property
    def is_daemon(self) -> bool:
        return self.owner.get("kind") == "DaemonSet"

    @property
    def namespace(self) -> str:
        return self.name.partition("/")[0]

    @property
    def role(self) -> str:
        """What a successor on the same node shares with this pod."""
        return f"{self.node}/{self.owner['uid']}" if self.is_daemon else self.name if self.static else self.uid


@dataclass(frozen=True)
class Workload:
    """The controller of a pod that a drain evicts, with its Ready pods in the whole cluster."""

    namespace: str
    owner: Json
    node: str
    ready: int

    def __str__(self) -> str:
        return f"{self.owner['kind']} {self.namespace}/{self.owner['name']}"


@dataclass(frozen=True)
class PodsBefore:
    """`excused` are the UIDs of pods whose rejection is not news."""

    nodes: tuple[str, ...] = ()
    pods: tuple[PodBefore, ...] = ()
    workloads: tuple[Workload, ...] = ()
    excused: tuple[str, ...] = ()

    def of_node(self, name: str) -> PodsBefore:
        pods = tuple(pod for pod in self.pods if pod.node == name)
        return PodsBefore((name,), pods, tuple(each for each in self.workloads if each.node == name), self.excused)

    def drained(self) -> PodsBefore:
        """Without the pods that a drain evicts. Their workloads stand for them."""
        return replace(self, pods=tuple(pod for pod in self.pods if pod.is_daemon or pod.static))

    def resumed(self, now: PodsBefore) -> PodsBefore:
        """The measure for a later run: what was healthy then, and what has become healthy since."""
        were_ready = {pod.uid for pod in self.pods if pod.ready}
        still_rejected = {pod.uid for pod in now.pods if pod.phase == "Failed" and pod.uid in were_ready}
        return PodsBefore(
            self.nodes,
            (*self.pods, *(pod for pod in now.pods if pod.ready and pod not in self.pods)),
            _highest_counts([*self.workloads, *now.workloads]),
            tuple(uid for uid in now.excused if uid not in still_rejected),
        )

    def as_dict(self) -> dict[str, Any]:
        return {key: list(value) for key, value in asdict(self).items()}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> PodsBefore:
        try:
            pods = tuple(PodBefore(**pod) for pod in stored["pods"])
            workloads = tuple(Workload(**workload) for workload in stored["workloads"])
            return cls(tuple(stored["nodes"]), pods, workloads, tuple(stored["excused"]))
        except (KeyError, TypeError):
            raise CpuManagerError(
                "The record of the pods before the change is incomplete.",
                "Pass `pods_before` exactly as `node_drain` returned it.",
            ) from None


def joined(parts: Iterable[PodsBefore]) -> PodsBefore:
    parts = list(parts)
    return PodsBefore(
        tuple(dict.fromkeys(name for part in parts for name in part.nodes)),
        tuple(pod for part in parts for pod in part.pods),
        _highest_counts(workload for part in parts for workload in part.workloads),
        tuple(sorted({uid for part in parts for uid in part.excused})),
    )


def _highest_counts(workloads: Iterable[Workload]) -> tuple[Workload, ...]:
    by_ready = sorted(workloads, key=lambda workload: workload.ready)
    return tuple({(workload.owner["uid"], workload.node): workload for workload in by_ready}.values())


def _reference(owner: Json) -> Json:
    return {key: owner[key] for key in ("apiVersion", "kind", "name", "uid") if key in owner}


def kubelet_uid(pod: Json) -> str:
    return annotations_of(pod).get("kubernetes.io/config.mirror") or uid_of(pod)


def boot_ids(api: ApiClient, names: Sequence[str]) -> dict[str, str]:
    nodes = concurrently(lambda name: api.find(node_path(name)), names)
    return {name: boot_id_of(node) for name, node in zip(names, nodes, strict=True) if node}


def remember(api: ApiClient, names: Sequence[str], since: float | None = None) -> PodsBefore:
    """Call before the drain. A caller that comes too late gives `since`: later rejections are then not excused."""
    pods = pods_on_all(api, names)
    recorded = recorded_rejections(api, names) or []
    excused = {rejection.uid for rejection in recorded} | {kubelet_uid(pod) for pod in pods if is_rejected(pod)}
    if since is not None:
        excused -= {rejection.uid for rejection in recorded if (rejection.at or 0) >= int(since)}

    # A Job's pods end by themselves, so their number says nothing.
    displaced = {
        (controller_of(pod)["uid"], node_of(pod)): Workload(
            pod["metadata"]["namespace"], _reference(controller_of(pod)), node_of(pod), 0
        )
        for pod in pods
        if must_leave(pod) and controller_of(pod).get("kind") not in (None, "Job")
    }
    members = members_by_owner(api, displaced.values())
    workloads = [
        replace(workload, ready=sum(map(is_pod_ready, members[uid][0]))) for (uid, __), workload in displaced.items()
    ]
    booted = boot_ids(api, names)
    records = [PodBefore.of(pod, booted.get(node_of(pod), "")) for pod in pods]
    # A daemon that is being rejected for a new reason must not pass for one that was broken before.
    records = [pod for pod in records if pod.phase != "Failed" or pod.uid in excused or since is None]
    return PodsBefore(tuple(names), tuple(records), tuple(workloads), tuple(sorted(excused)))


def members_by_owner(api: ApiClient, workloads: Iterable[Workload]) -> dict[str, tuple[list[Json], int | None]]:
    """By the owner's UID. A workload with pods on several nodes is read once."""
    distinct = {workload.owner["uid"]: workload for workload in workloads}
    return dict(zip(distinct, concurrently(lambda each: _members_of(api, each), distinct.values()), strict=True))


def _members_of(api: ApiClient, workload: Workload) -> tuple[list[Json], int | None]:
    """The workload's pods, and how many it wants if it says so."""
    owner = read_owner(api, workload.namespace, workload.owner)
    if owner is None:
        return [], 0
    spec = owner.get("spec") or {}
    labels = (spec.get("selector") or {}).get("matchLabels") or {}
    selector = ",".join(f"{key}={value}" for key, value in labels.items()) or None
    pods = api.items(namespaced(workload.namespace, "pods"), labelSelector=selector)
    return [pod for pod in pods if controller_of(pod).get("uid") == workload.owner["uid"]], spec.get("replicas")
