"""A kubelet's whole answer to a pod: the managers first, then the node's allocatable, and why a container shares."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from ..._common.findings import Code, Finding
from ..._common.wording import some
from ..bitmask import members
from ..effective import Effective
from ..machine import Machine
from ..reservation import allocatable_millicores, reserved_memory_bytes
from .claims import is_eligible, is_passed_over
from .managers import Managers
from .outcome import DEVICES, NOT_ENOUGH, UNFORESEEABLE, Doubt, Outcome, worse
from .pods import Pod, is_memory, peak

POLICY_NONE = Code("policy_none", "info", "A container is not pinned, because the CPU manager's policy is none.")
NOT_GUARANTEED = Code("not_guaranteed", "info", "A container is not pinned, because its pod is not Guaranteed.")
FRACTIONAL_CPU = Code("fractional_cpu", "info", "A container is not pinned, because it asks for no whole CPUs.")
POD_LEVEL = Code(
    "pod_level_resources", "info", "A container is not pinned, because its pod sets resources for the whole pod."
)
POD_POOL = Code("pod_shared_pool", "info", "A container shares its pod's exclusive CPUs with others of that pod.")
NOT_ADMITTED = Code("not_admitted", "info", "A container is not pinned, because the kubelet rejects its pod.")

DEFAULT_MAX_PODS = 110
_FIRST_CHECKED = ("pods", "cpu", "memory", "ephemeral-storage")


@dataclass(frozen=True)
class ContainerVerdict:
    """One of the two is None. `why_not` is the name of a finding code."""

    cpus: frozenset[int] | None
    why_not: str | None


@dataclass(frozen=True)
class PodVerdict:
    """`doubt` says why `admitted`, or a container's CPUs, cannot be told. `pod_cpus` is the pod's own pool, if any."""

    admitted: bool | None
    reason: str | None
    containers: dict[str, ContainerVerdict] = field(default_factory=dict)
    pod_cpus: frozenset[int] | None = None
    doubt: Finding | None = None


def allocatable_of(effective: Effective, machine: Machine, max_pods: int = DEFAULT_MAX_PODS) -> dict[str, int]:
    """In millicores and bytes. Without `memory` if the machine's is not known."""
    pages: Counter[str] = Counter()
    for pools in machine.hugepages.values():
        pages.update(pools)
    allocatable = {"pods": max_pods, "cpu": allocatable_millicores(effective.config, machine.topology), **pages}
    if machine.memory_bytes is not None:
        kept = reserved_memory_bytes(effective, machine.memory_bytes) or 0
        allocatable["memory"] = max(machine.memory_bytes - kept - pages.total(), 0)
    return allocatable


class Kubelet:
    """A resource that `allocatable` does not name is taken to suffice, but for huge pages, of which there are none."""

    def __init__(self, managers: Managers, allocatable: Mapping[str, int]) -> None:
        self.managers = managers
        self.allocatable = allocatable
        self._pods: list[Pod] = []
        self._sure: Counter[str] = Counter()  # What the pods request that are certainly there.
        self._unsure: Counter[str] = Counter()  # And those that may be.
        self._doubt: Doubt | None = None  # Why they only may be.

    def count_unlisted(self, listed: Iterable[str]) -> None:
        """Counts each other pod of the state files as running, with a request of just what it holds."""
        for key in set(self.managers.holders) - set(listed):
            holding = self.managers.holding(key)
            self._sure.update(pods=1, cpu=1000 * holding.all_cpus.bit_count())
            for block in (block for blocks in holding.memory.values() for block in blocks):
                self._sure[block.resource] += block.size

    def start(self, pods: Sequence[Pod]) -> list[PodVerdict]:
        """The pods that a starting kubelet finds, oldest first. Until all are through, nothing is given back."""
        verdicts = [self._admit(pod, at_start=True) for pod in pods]
        for pod, verdict in zip(pods, verdicts, strict=True):
            if verdict.admitted is False:
                self.managers.remove(pod.key)
        return verdicts

    def offer(self, pod: Pod) -> PodVerdict:
        return self._admit(pod, at_start=False)

    def _admit(self, pod: Pod, at_start: bool) -> PodVerdict:
        requests = self._requests(pod)
        outcome = self.managers.admit(pod.key, pod.needs, at_start=at_start)
        if outcome.reason is None:
            reason, doubt = self._check(pod, requests)
            outcome = outcome._replace(reason=reason, doubt=worse(outcome.doubt, doubt))
        if pod.devices:
            message = f"The pod asks for {some(pod.devices)}, and the node's devices are not known."
            outcome = outcome._replace(doubt=Doubt(DEVICES.finding(message, "Try the pod on one node first.")))

        if outcome.admitted is None:
            self._unsure.update(requests)
            self._doubt = self._doubt or outcome.doubt
            if self.managers.takes_part(pod.needs):
                self.managers.doubt(pod.key, outcome.doubt)
        elif outcome.admitted:
            self._sure.update(requests)
            self._pods.append(pod)
        elif not at_start:
            self.managers.remove(pod.key)
        return self._verdict(pod, outcome)

    def _requests(self, pod: Pod) -> dict[str, int]:
        rules = self.managers.rules
        parts = [
            ("init" if kind == "sidecar" and rules.minor < 28 else kind, dict(amounts))
            for __, kind, amounts in pod.containers
        ]
        resources = {resource for __, amounts in parts for resource in amounts}
        requests = {name: peak((kind, amounts.get(name, 0)) for kind, amounts in parts) for name in resources}
        if pod.pod_level and rules.pod_level_gate:
            requests.update((name, amount) for name, amount in pod.pod_level if name == "cpu" or is_memory(name))
        for name, amount in pod.overhead:
            requests[name] = requests.get(name, 0) + amount
        return {**requests, "pods": 1}

    def _check(self, pod: Pod, requests: Mapping[str, int]) -> tuple[str | None, Doubt | None]:
        rules = self.managers.rules
        if (
            rules.minor >= 28
            and not rules.sidecars_gate
            and any(kind == "sidecar" for __, kind, _amounts in pod.containers)
        ):
            return "InitContainerRestartPolicyForbidden", None
        lacking = self._lacking(requests, self._sure)
        if lacking[:1] != self._lacking(requests, self._sure + self._unsure)[:1]:
            return None, self._doubt
        if lacking and not pod.critical:
            return f"OutOf{lacking[0]}", None
        if lacking and not self._preempt(pod, requests, lacking):
            return NOT_ENOUGH, None
        if pod.pod_level is not None and rules.minor >= 34 and not rules.pod_level_gate:
            return "PodLevelResourcesNotSupported", None
        return None, None

    def _lacking(self, requests: Mapping[str, int], used: Mapping[str, int]) -> list[str]:
        pages = sorted(name for name in requests if name.startswith("hugepages-"))
        checked = [name for name in _FIRST_CHECKED if name in self.allocatable and name in requests] + pages
        return [name for name in checked if requests[name] > max(self.allocatable.get(name, 0) - used.get(name, 0), 0)]

    def _preempt(self, pod: Pod, requests: Mapping[str, int], lacking: Sequence[str]) -> bool:
        """A critical pod evicts lesser ones if that makes room. Which of them go is not modelled."""
        lesser = [other for other in self._pods if not other.critical or other.priority < pod.priority]
        freed: Counter[str] = Counter()
        for other in lesser:
            freed.update(self._requests(other))
        if self._lacking(requests, self._sure - freed):
            return False
        message = f"A critical pod that lacks {some(lacking)} makes the kubelet evict others, and which is not known."
        doubt = Doubt(UNFORESEEABLE.finding(message, "Leave room on the node for its critical pods."))
        self._sure, self._unsure, self._doubt = self._sure - freed, self._unsure + freed, self._doubt or doubt
        for other in lesser:
            self._pods.remove(other)
            if self.managers.takes_part(other.needs):
                self.managers.doubt(other.key, doubt)
        return True

    def _verdict(self, pod: Pod, outcome: Outcome) -> PodVerdict:
        admitted, doubt = outcome.admitted, outcome.doubt
        containers = {}
        for index, (name, *__) in enumerate(pod.containers):
            mask, why_not = outcome.masks.get(name), why_shared(self.managers, pod, index, bool(outcome.pod_mask))
            if admitted is False:
                containers[name] = ContainerVerdict(None, NOT_ADMITTED.name)
            elif doubt and (mask or not why_not):
                containers[name] = ContainerVerdict(None, doubt.finding.code)
            elif mask:
                containers[name] = ContainerVerdict(frozenset(members(mask)), None)
            else:
                containers[name] = ContainerVerdict(None, why_not.name if why_not else None)
        pool = frozenset(members(outcome.pod_mask)) if admitted and outcome.pod_mask and not doubt else None
        reason = outcome.reason if admitted is False else None
        return PodVerdict(admitted, reason, containers, pool, doubt.finding if doubt else None)


def why_shared(managers: Managers, pod: Pod, index: int, has_pool: bool = False) -> Code | None:
    """None for a container that is due CPUs of its own. `has_pool` says that the pod has a pool of its own."""
    rules, needs = managers.rules, pod.needs
    if rules.reserved_cpus is None:
        return POLICY_NONE
    if needs is None:
        return NOT_GUARANTEED
    container = needs.containers[index]
    is_whole = container.millicores > 0 and container.millicores % 1000 == 0
    if is_whole and is_eligible(rules, needs, container) and managers.cpus_wanted(needs):
        return None
    if has_pool:
        return POD_POOL
    if is_passed_over(rules, needs) or not is_eligible(rules, needs, container) or not container.millicores:
        return POD_LEVEL
    return FRACTIONAL_CPU
