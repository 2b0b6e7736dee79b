"""Emptying cordoned nodes as `kubectl drain --ignore-daemonsets` does, a whole wave at once."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from .._common.errors import Refused
from .._common.findings import Code, Finding
from .._common.wording import some
from .budgets import budgets_for, covering, describe, operator_kind, overlap
from .client import ApiClient, ApiError, Json, concurrently
from .cordon import record_of
from .nodes import read_node
from .objects import epoch, full_name, status_of, uid_of
from .own_pod import OwnPod, own_pod
from .pods import (
    controller_of,
    delete_pod,
    is_finished,
    is_mirror,
    is_terminating,
    node_of,
    pod_path,
    pods_on,
    pods_on_all,
    read_owner,
    stays_on_node,
)
from .waiting import Tick, poll

BARE_POD = Code("drain_bare_pod", "error", "Evicting a pod that has no controller would lose it.")
EMPTY_DIR = Code("drain_emptydir", "error", "Evicting a pod would lose the data in its emptyDir.")
OWN_POD = Code(
    "drain_own_pod", "error", "The pod that runs the playbook, or its AWX's task pod, is on a node to drain."
)
DRAIN_TIMEOUT = Code("drain_timeout", "error", "A pod was still on the node when the drain's time ran out.")
EVICTION_REFUSED = Code("eviction_refused", "error", "The API server refused an eviction for a reason that will last.")
STUCK_POD = Code("drain_pod_stuck_terminating", "error", "A deleted pod is long overdue, and would hold up the drain.")

# Seconds past its grace period after which a pod counts as stuck, unless the drain's timeout is shorter.
STUCK_AFTER = 120

_SKIP_WAIT = "cpu_manager_skip_wait_for_delete_timeout=60 (the module's `skip_wait_for_delete_timeout`)"
_CORDON_TAINT = "node.kubernetes.io/unschedulable"


@dataclass(frozen=True)
class DrainOptions:
    timeout: float = 600
    force: bool = False
    delete_emptydir_data: bool = False
    grace_period: int | None = None
    skip_wait_for_delete_timeout: float = 0
    delete_completed: bool = False


@dataclass(frozen=True)
class DrainResult:
    """Pods as "namespace/name" by node.

    `returned` are replacements that ignore the cordon and were left running. `terminating` were not waited for.
    """

    evicted: dict[str, list[str]]
    cleared: dict[str, list[str]] = field(default_factory=dict)
    returned: dict[str, list[str]] = field(default_factory=dict)
    terminating: dict[str, list[str]] = field(default_factory=dict)


def must_leave(pod: Json, options: DrainOptions | None = None, now: float = 0) -> bool:
    return _is_awaited(pod, options, now) and not _only_finalizers_remain(pod)


def _is_awaited(pod: Json, options: DrainOptions | None, now: float) -> bool:
    # An evicted pod turns Succeeded or Failed before the kubelet has finished with it.
    if stays_on_node(pod) or (is_finished(pod) and not is_terminating(pod)):
        return False
    patience = options.skip_wait_for_delete_timeout if options else 0
    return not 0 < patience < _overdue(pod, now)


def _overdue(pod: Json, now: float) -> float:
    """Seconds since the end of its grace period, which is what deletionTimestamp gives."""
    due = epoch(pod["metadata"].get("deletionTimestamp"))
    return 0 if due is None else now - due


def _only_finalizers_remain(pod: Json) -> bool:
    """The kubelet's last act is to set the grace period to 0. So does `delete --force`, hence the containers."""
    metadata, containers = pod["metadata"], status_of(pod).get("containerStatuses") or ()
    released = is_terminating(pod) and metadata.get("deletionGracePeriodSeconds") == 0 and metadata.get("finalizers")
    # Before 1.27 a deleted pod stays in the phase Running.
    ended = is_finished(pod) or (containers and all("terminated" in (each.get("state") or {}) for each in containers))
    return bool(released and ended)


def drain_blockers(
    pods: Iterable[Json],
    options: DrainOptions,
    own_pod: OwnPod | None,
    now: float | None = None,
    platform_drains: bool = False,
) -> list[Finding]:
    """Why a drain with these options must not begin. `now` is best the API server's time.

    `platform_drains`: the drain is not ours, so it also waits for a pod of which only finalizers remain.
    """
    pods, now = list(pods), time.time() if now is None else now
    is_in_the_way = _is_awaited if platform_drains else must_leave
    # What matters is whether the drain would still be waiting at its end.
    stuck = [
        pod
        for pod in pods
        if _overdue(pod, now) > min(STUCK_AFTER, options.timeout) and is_in_the_way(pod, options, now + options.timeout)
    ]
    return [*_eviction_blockers(pods, options, own_pod), *(_stuck_finding(pod, now) for pod in stuck)]


def _eviction_blockers(pods: Iterable[Json], options: DrainOptions, own_pod: OwnPod | None) -> list[Finding]:
    findings = []
    for pod in pods:
        if not must_leave(pod) or is_terminating(pod):
            continue
        node = node_of(pod)
        subject = f"Pod {full_name(pod)} on {node}"
        if own_pod and own_pod.matches(pod):
            remedy = "Leave this node out and convert it in a run from another node, or run from outside the cluster."
            findings.append(OWN_POD.finding(f"{subject} runs this playbook and is never evicted.", remedy, node))
            continue
        if own_pod and own_pod.is_controlled_by(pod):
            remedy = (
                "Leave this node out. Then, while no job runs, move the pod to a node that is done, and run again. "
                "Or run from outside the cluster."
            )
            findings.append(
                OWN_POD.finding(f"{subject} is AWX's task pod; evicting it can end this job.", remedy, node)
            )
            continue
        if not controller_of(pod) and not options.force:
            remedy = (
                "Move the pod yourself, or allow its loss with cpu_manager_drain_force=true (the module's `force`)."
            )
            findings.append(BARE_POD.finding(f"{subject} has no controller to create it again.", remedy, node))
        scratch = [volume["name"] for volume in pod["spec"].get("volumes") or () if volume.get("emptyDir") is not None]
        if scratch and not options.delete_emptydir_data:
            remedy = (
                "If that data can go, set cpu_manager_delete_emptydir_data=true (the module's `delete_emptydir_data`)."
            )
            findings.append(EMPTY_DIR.finding(f"{subject} would lose its emptyDir {', '.join(scratch)}.", remedy, node))
    return findings


def _stuck_finding(pod: Json, now: float) -> Finding:
    return STUCK_POD.finding(
        f"Pod {full_name(pod)} on {node_of(pod)} should have gone {_overdue(pod, now):.0f} s ago: {_terminating(pod)}.",
        f"Find out what holds it, or leave such pods behind with {_SKIP_WAIT}.",
        node_of(pod),
    )


def _terminating(pod: Json) -> str:
    finalizers = pod["metadata"].get("finalizers")
    return "it is still terminating" + (f", with the finalizers {', '.join(finalizers)}" if finalizers else "")


def tolerates_cordon(pod: Json) -> bool:
    return any(
        toleration.get("effect", "") in ("", "NoSchedule")
        and (
            toleration.get("key") == _CORDON_TAINT
            or (not toleration.get("key") and toleration.get("operator") == "Exists")
        )
        for toleration in pod["spec"].get("tolerations") or ()
    )


def _ignores_cordon(api: ApiClient, pod: Json) -> bool:
    """Would its controller put it straight back? Chasing such replacements would never end."""
    reference = controller_of(pod)
    if not reference:
        return False
    if tolerates_cordon(pod):
        return True
    owner = read_owner(api, pod["metadata"]["namespace"], reference) or {}
    return bool(owner.get("spec", {}).get("template", {}).get("spec", {}).get("nodeName"))


def _came_back(api: ApiClient, pod: Json, cordoned_at: float | None) -> bool:
    created_at = epoch(pod["metadata"].get("creationTimestamp")) or 0
    return cordoned_at is not None and created_at >= cordoned_at and _ignores_cordon(api, pod)


def _cordoned_at(api: ApiClient, name: str) -> float | None:
    record = record_of(read_node(api, name))
    return epoch(record.since) if record else None


def pods_to_evict(api: ApiClient, name: str, options: DrainOptions | None = None) -> list[Json]:
    """The pods that keep this node from being drained. Replacements that ignored our cordon do not count."""
    pods = [pod for pod in pods_on(api, name) if must_leave(pod, options, api.now())]
    cordoned_at = _cordoned_at(api, name) if pods else None
    return [pod for pod in pods if not _came_back(api, pod, cordoned_at)]


def clear_completed(api: ApiClient, name: str, check_mode: bool = False) -> list[str]:
    """Delete the node's Succeeded and Failed pods, which some kubelets count again when they start."""
    pods = [pod for pod in pods_on(api, name) if is_finished(pod) and not is_mirror(pod) and not is_terminating(pod)]
    if not check_mode:
        concurrently(lambda pod: delete_pod(api, pod), pods)
    return sorted(map(full_name, pods))


def drain(
    api: ApiClient,
    names: Sequence[str],
    options: DrainOptions,
    tick: Tick,
    environ: Mapping[str, str],
    check_mode: bool = False,
) -> DrainResult:
    """Evict until the nodes, which must be cordoned, are empty. `Refused` has a finding for each pod in the way."""
    run = _Drain(api, names, options, own_pod(environ, api), check_mode)
    if not poll(run.step, options.timeout, tick):
        raise Refused(run.timeout_findings())
    return DrainResult(
        run.by_node(run.evicted.values()), run.cleared, run.by_node(run.returned), run.by_node(run.terminating)
    )


def eviction_version(discovery: Json) -> str:
    """The API version that `/api/v1` names for evictions."""
    entry: Json = next((each for each in discovery.get("resources") or () if each["name"] == "pods/eviction"), {})
    return f"policy/{entry.get('version') or 'v1beta1'}"


class _Drain:
    """Each step lists the nodes' pods anew, so a pod is gone exactly when its UID is, and late arrivals are seen."""

    def __init__(
        self, api: ApiClient, names: Sequence[str], options: DrainOptions, own: OwnPod | None, check_mode: bool
    ) -> None:
        self.api = api
        self.names = names
        self.options = options
        self.own = own
        self.check_mode = check_mode
        self.evicted: dict[str, Json] = {}
        self.cleared: dict[str, list[str]] = {}
        self.returned: list[Json] = []
        self.terminating: list[Json] = []
        self.remaining: list[Json] = []
        self.refusals: dict[str, ApiError] = {}
        self.not_before: dict[str, float] = {}
        self.is_target: dict[str, bool] = {}
        self.version = ""

    def step(self) -> str | None:
        self._look()
        blockers = _eviction_blockers(self.remaining, self.options, self.own)
        if blockers:
            raise Refused(blockers)
        due = [pod for pod in self.remaining if not is_terminating(pod) and uid_of(pod) not in self.evicted]
        due = [pod for pod in due if self.not_before.get(uid_of(pod), 0) <= time.monotonic()]
        if self.check_mode:
            self.evicted = {uid_of(pod): pod for pod in due}
        elif due:
            self.version = self.version or eviction_version(self.api.get("/api/v1"))
            lasting = [finding for finding in concurrently(self._evict, due) if finding]
            if lasting:
                raise Refused(lasting)
        if self.remaining and not self.check_mode:
            held = sum(uid_of(pod) in self.refusals for pod in self.remaining)
            return f"draining {some(self.names)}: waiting for {some([full_name(pod) for pod in self.remaining])}" + (
                f"; {held} may not be evicted yet" if held else ""
            )
        if self.options.delete_completed:
            for name in self.names:
                self.cleared.setdefault(name, []).extend(clear_completed(self.api, name, self.check_mode))
        return None

    def _look(self) -> None:
        listed, now = pods_on_all(self.api, self.names), self.api.now()
        pods = [pod for pod in listed if self._waits_for(pod, now)]
        self.terminating = [
            pod for pod in listed if is_terminating(pod) and not stays_on_node(pod) and not self._waits_for(pod, now)
        ]
        if self.is_target:
            arrivals = [pod for pod in pods if uid_of(pod) not in self.is_target]
            self.is_target.update({uid_of(pod): not _ignores_cordon(self.api, pod) for pod in arrivals})
        else:
            # Replacements from an earlier run stay too, or draining a drained node would never be a no-op.
            occupied = sorted({node_of(pod) for pod in pods})
            since = dict(zip(occupied, concurrently(lambda name: _cordoned_at(self.api, name), occupied), strict=True))
            self.is_target = {uid_of(pod): not _came_back(self.api, pod, since[node_of(pod)]) for pod in pods}
        self.remaining = [pod for pod in pods if self.is_target[uid_of(pod)]]
        self.returned = [pod for pod in pods if not self.is_target[uid_of(pod)]]

    def _waits_for(self, pod: Json, now: float) -> bool:
        """The finalizers of a pod that this drain saw alive get their time, as under kubectl."""
        return (_is_awaited if uid_of(pod) in self.is_target else must_leave)(pod, self.options, now)

    def _evict(self, pod: Json) -> Finding | None:
        """Ask once. A finding means that asking again cannot help."""
        delete_options: Json = {"preconditions": {"uid": uid_of(pod)}}
        if self.options.grace_period is not None and self.options.grace_period >= 0:
            delete_options["gracePeriodSeconds"] = self.options.grace_period
        metadata = {key: pod["metadata"][key] for key in ("namespace", "name")}
        body = {"apiVersion": self.version, "kind": "Eviction", "metadata": metadata, "deleteOptions": delete_options}
        self.refusals.pop(uid_of(pod), None)
        try:
            self.api.create(f"{pod_path(pod)}/eviction", body)
        except ApiError as error:
            if "more than one PodDisruptionBudget" in error.detail:
                return overlap(pod, covering(self._budgets([pod]), pod))
            # After 404 or 409 the next listing shows whether the pod has gone.
            if error.transient or error.status in (404, 409) or "being terminated" in error.detail:
                self.refusals[uid_of(pod)] = error
                self.not_before[uid_of(pod)] = time.monotonic() + error.retry_after
                return None
            message = f"Pod {full_name(pod)} on {node_of(pod)} cannot be evicted: {error.detail}."
            return EVICTION_REFUSED.finding(message, error.remedy, node_of(pod))
        self.evicted[uid_of(pod)] = pod
        return None

    def _budgets(self, pods: list[Json]) -> list[Json]:
        try:
            return budgets_for(self.api, pods)
        except ApiError:
            return []  # They only improve a message, which then quotes the server instead.

    def by_node(self, pods: Iterable[Json]) -> dict[str, list[str]]:
        grouped: dict[str, list[str]] = {name: [] for name in self.names}
        for pod in sorted(pods, key=full_name):
            grouped[node_of(pod)].append(full_name(pod))
        return grouped

    def timeout_findings(self) -> list[Finding]:
        budgets = self._budgets([pod for pod in self.remaining if uid_of(pod) in self.refusals])
        return [
            timeout_finding(pod, self.refusals.get(uid_of(pod)), budgets, self.options.timeout)
            for pod in self.remaining
        ]


def timeout_finding(pod: Json, refusal: ApiError | None, budgets: list[Json], timeout: float) -> Finding:
    over_it = covering(budgets, pod)
    if refusal is None or is_terminating(pod):
        cause = _terminating(pod)
        remedy = (
            f"Raise cpu_manager_drain_timeout (the module's `timeout`), or leave such pods behind with {_SKIP_WAIT}."
        )
    elif refusal.status == 429 and over_it:
        cause = f"the budget {describe(over_it[0])} does not allow its eviction"
        remedy = "Find out why the budget's other pods are not Ready, or loosen it, and run again."
        if kind := operator_kind(pod, over_it[0]):
            remedy = (
                f"Find out why the operator of its {kind} has not moved the pod or lifted the budget, and run again."
            )
    else:
        cause, remedy = f"its eviction is refused: {refusal.detail}", "Remove that cause and run again."
    message = f"Pod {full_name(pod)} is still on {node_of(pod)} after {timeout:g} s: {cause}."
    return DRAIN_TIMEOUT.finding(message, remedy, node_of(pod))
