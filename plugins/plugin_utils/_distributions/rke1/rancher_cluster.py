"""Rancher's Cluster object, which owns the kubelet arguments of an RKE1 cluster. It holds secrets."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from ..._cluster.client import AGENT, ApiClient, ApiError, Json
from ..._cluster.objects import annotations_of, condition, status_of
from ..._common.errors import CpuManagerError
from ..._common.findings import Code
from ..._common.wording import shown, some
from ..._node.flavor import OWNED_ELSEWHERE
from .arguments import ours, spelled_differently, with_flags
from .rke_cluster import ExtraArgs, ExtraArgsArray, render_flags
from .windows import require_own_arguments

NOT_RKE1 = Code("rancher_cluster_unusable", "error", "Rancher has no RKE1 cluster of that id that we can change.")
CLUSTER_BUSY = Code("rancher_cluster_busy", "error", "Rancher is in the middle of another change to the cluster.")

ANNOTATION = "cpu-manager.nodeops/last-change"
_VERSION = 1
_CLUSTERS = "/apis/management.cattle.io/v3/clusters"
_CONFIG = "rancherKubernetesEngineConfig"
_WRITE_TRIES = 10
_LONGEST_DRAIN = 10800  # Rancher takes no more


@dataclass(frozen=True)
class LastChange:
    """Written with the change itself, so that `rollback` needs nothing else. `strategy` is the one that it replaced."""

    before: list[str]
    after: list[str]
    strategy: Json | None

    @property
    def names(self) -> set[str]:
        return spelled_differently(self.before, self.after)


def one_at_a_time(drain: bool, timeout: int, force: bool, delete_emptydir_data: bool, grace_period: int | None) -> Json:
    """An `upgradeStrategy`. Every option is given, so that none that loses data is inherited."""
    strategy: Json = {"maxUnavailableWorker": "1", "maxUnavailableControlplane": "1", "drain": drain}
    drain_input = {
        "ignoreDaemonSets": True,
        "force": force,
        "deleteLocalData": delete_emptydir_data,
        "gracePeriod": -1 if grace_period is None else grace_period,
        "timeout": min(timeout, _LONGEST_DRAIN),
    }
    return {**strategy, "nodeDrainInput": drain_input} if drain else strategy


@dataclass(frozen=True)
class Cluster:
    raw: Json = field(repr=False)

    @classmethod
    def read(cls, api: ApiClient, cluster_id: str) -> Cluster:
        if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,62}", cluster_id):
            raise CpuManagerError(f"{shown(cluster_id)} is not a cluster id.", "Give one such as c-abcde.")
        found = api.find(f"{_CLUSTERS}/{cluster_id}")
        if found is None:
            raise CpuManagerError(
                f"{api.address} has no Rancher cluster {cluster_id}.",
                "Use a kubeconfig of the cluster that runs Rancher, and an id from "
                "`kubectl get clusters.management.cattle.io`.",
                NOT_RKE1,
            )
        if not (found.get("spec") or {}).get(_CONFIG):
            raise CpuManagerError(
                f"Rancher did not provision {cluster_id} with RKE1, so it does not own the kubelet's arguments.",
                "For an imported RKE1 cluster, run `rollout` with cpu_manager_flavor=rke1.",
                NOT_RKE1,
            )
        return cls(found)

    @property
    def id(self) -> str:
        return self.raw["metadata"]["name"]

    @property
    def sections(self) -> tuple[ExtraArgs, ExtraArgsArray]:
        return self._kubelet.get("extraArgs") or {}, self._kubelet.get("extraArgsArray") or {}

    @property
    def _kubelet(self) -> Json:
        return (self.raw["spec"][_CONFIG].get("services") or {}).get("kubelet") or {}

    @property
    def flags(self) -> list[str]:
        return ours(render_flags(*self.sections))

    @property
    def strategy(self) -> Json | None:
        return self.raw["spec"][_CONFIG].get("upgradeStrategy")

    @property
    def applied_nodes(self) -> Any:
        return ((status_of(self.raw).get("appliedSpec") or {}).get(_CONFIG) or {}).get("nodes")

    @property
    def complaints(self) -> str:
        """What Rancher says of conditions that are not met."""
        conditions = status_of(self.raw).get("conditions") or ()
        unmet = [each for each in conditions if each.get("status") != "True" and each.get("message")]
        return " ".join(f"{each.get('type')}: {each['message'][:500].rstrip('.')}." for each in unmet)

    @property
    def last_change(self) -> LastChange | None:
        if ANNOTATION not in annotations_of(self.raw):
            return None
        try:
            stored = json.loads(annotations_of(self.raw)[ANNOTATION])
            if stored["version"] == _VERSION and isinstance(stored["strategy"], dict | None):
                return LastChange(ours(stored["before"]), ours(stored["after"]), stored["strategy"])
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            pass
        raise CpuManagerError(
            f"The annotation {ANNOTATION} on the cluster {self.id} is damaged or from a newer release.",
            "Use the release that wrote it, or remove it.",
            NOT_RKE1,
        )

    def require_editable(self) -> None:
        if revision := self.raw["spec"].get("clusterTemplateRevisionName"):
            raise CpuManagerError(
                f"The RKE template revision {revision} owns the arguments of {self.id}.",
                "Put them in a new revision, and apply that while `rollout` waits: cpu_manager_rancher_by_hand=true.",
                OWNED_ELSEWHERE,
            )

    def require_windows_apart(self, names: Collection[str], flags: Sequence[str], workers: Sequence[str] = ()) -> None:
        """`workers` are the Windows nodes, where the cluster itself could be asked."""
        if workers or self.raw["spec"].get("windowsPreferedCluster"):  # Rancher's spelling
            own = self._kubelet.get("winExtraArgs") or {}, self._kubelet.get("winExtraArgsArray") or {}
            place, who = f"Rancher's Edit as YAML for {self.id}", some(workers) if workers else "Windows workers"
            require_own_arguments(self.sections, own, names, flags, place, who)

    def require_idle(self) -> None:
        if any(condition(self.raw, kind).get("status") == "Unknown" for kind in ("Updated", "Upgraded")):
            message = f"Rancher is still updating {self.id}. {self.complaints}".strip()
            raise CpuManagerError(message, "Wait for it to finish, and run again.", CLUSTER_BUSY)

    def patch_for(self, names: Collection[str], flags: Sequence[str], strategy: Json, remember: bool) -> Json:
        old, new = self.sections, with_flags(*self.sections, names, flags)
        kubelet = {
            key: replacing(before, after)
            for key, before, after in zip(("extraArgs", "extraArgsArray"), old, new, strict=True)
            if before != after
        }
        patch: Json = {"spec": {_CONFIG: {"services": {"kubelet": kubelet}, "upgradeStrategy": strategy}}}
        if remember:
            record = LastChange(self.flags, ours(render_flags(*new)), self.strategy)
            patch["metadata"] = {"annotations": {ANNOTATION: json.dumps({"version": _VERSION, **asdict(record)})}}
        return patch


def replacing(old: Any, new: Any) -> Any:
    """The merge patch that turns `old` into `new`, and names nothing else."""
    if not (isinstance(old, Mapping) and isinstance(new, Mapping)):
        return new
    changed = {key: replacing(old.get(key), value) for key, value in new.items() if value != old.get(key)}
    return {**dict.fromkeys(set(old) - set(new)), **changed}


def set_flags(
    api: ApiClient, seen: Cluster, names: Collection[str], flags: Sequence[str], strategy: Json, remember: bool = True
) -> None:
    """Rancher writes the object's status all the time, so only a change to our flags counts as a conflict."""
    for tries_left in reversed(range(_WRITE_TRIES)):
        now = Cluster.read(api, seen.id)
        if spelled_differently(now.flags, seen.flags):
            raise CpuManagerError(
                f"Someone changed the kubelet arguments of {seen.id} after the plan was made.",
                "Run again for a new plan.",
                CLUSTER_BUSY,
            )
        patch = now.patch_for(names, flags, strategy, remember)
        patch.setdefault("metadata", {})["resourceVersion"] = now.raw["metadata"]["resourceVersion"]
        try:
            api.patch(f"{_CLUSTERS}/{seen.id}", patch, fieldManager=AGENT)
            return
        except ApiError as error:
            if error.status != 409 or not tries_left:
                raise


def forget_change(api: ApiClient, cluster_id: str, ours_was: Json) -> bool:
    """The end of a rollback. The earlier strategy comes back too, unless someone has replaced ours since."""
    now = Cluster.read(api, cluster_id)
    record = now.last_change
    if record is None:
        return False
    patch: Json = {"metadata": {"annotations": {ANNOTATION: None}}}
    if all((now.strategy or {}).get(key) == ours_was[key] for key in ("maxUnavailableWorker", "drain")):
        patch["spec"] = {_CONFIG: {"upgradeStrategy": replacing(now.strategy, record.strategy)}}
    api.patch(f"{_CLUSTERS}/{cluster_id}", patch, fieldManager=AGENT)
    return True
