"""Proof that the nodes which the operator has finished are well."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..._cluster.baseline import PodsBefore
from ..._cluster.client import ApiClient
from ..._cluster.kubelet_health import Expectation, verify_kubelets
from ..._cluster.probe import run_probe
from ..._cluster.rejections import recorded_rejections
from ..._cluster.static_pods import wait_for_static_pods
from ..._cluster.waiting import Tick, patiently
from ..._cluster.workloads import new_rejections, recreate_rejected, wait_for_pods
from ..._common.checks import CheckResult, findings_for
from ..._common.errors import Refused
from ..._common.findings import Finding, errors_in
from ..._kubelet.fields import Settings
from .prediction import Prediction
from .revisions import wait_for_revisions


@dataclass(frozen=True)
class ProofOptions:
    timeout: float
    watch_seconds: float = 0
    recreate_rejected: bool = False
    probe_image: str | None = None
    probe_namespace: str = "default"


@dataclass
class Prover:
    """`checks` and `warnings` keep what was found, also when `prove` raises."""

    api: ApiClient
    expected: Settings
    predictions: Mapping[str, Prediction]
    control_plane: Sequence[str]
    before: PodsBefore
    options: ProofOptions
    tick: Tick
    checks: dict[str, list[CheckResult]] = field(default_factory=dict)
    warnings: list[Finding] = field(default_factory=list)

    def prove(self, names: Sequence[str]) -> None:
        api, timeout = self.api, self.options.timeout
        self.checks.update(verify_kubelets(api, {name: self._expectation(name) for name in names}, timeout, self.tick))
        self._require(names)
        for name in names:
            if name in self.control_plane:
                self.checks[name].append(wait_for_revisions(api, [name], False, timeout, self.tick))
            self.checks[name].append(wait_for_static_pods(api, name, timeout, self.tick))
        self._prove_pods(names)
        self._require_no_late_rejection([name for name in self.checks if name not in names])
        for name in names:
            self._probe(name)
        self._require(names)

    def _expectation(self, name: str) -> Expectation:
        # A node that joined the pool meanwhile has no prediction.
        allocatable = self.predictions[name].allocatable_millicores if name in self.predictions else None
        return Expectation(settings=self.expected, allocatable_millicores=allocatable)

    def _require(self, names: Sequence[str]) -> None:
        if failed := [finding for name in names for finding in findings_for(self.checks[name], name)]:
            raise Refused(failed)

    def _prove_pods(self, names: Sequence[str]) -> None:
        api, options = self.api, self.options
        findings = wait_for_pods(api, names, self.before, options.timeout, self.tick, options.watch_seconds)
        if errors_in(findings) and options.recreate_rejected:
            self.before = recreate_rejected(api, names, self.before, options.timeout, self.tick).before
            findings = wait_for_pods(api, names, self.before, options.timeout, self.tick)
        errors = errors_in(findings)
        self.warnings += [finding for finding in findings if finding not in errors]
        for name in names:
            failed = any(error.node == name for error in errors)
            self.checks[name].append(
                CheckResult("pods", "failed" if failed else "passed", "those that stayed on the node")
            )
        if errors:
            raise Refused(errors)

    def _require_no_late_rejection(self, earlier: Sequence[str]) -> None:
        """The latest drain has sent its pods to nodes that were proven before, whose kubelets may refuse them."""
        if earlier:
            recorded = patiently(lambda: recorded_rejections(self.api, earlier), self.options.timeout, self.tick)
            if rejections := new_rejections(self.before, [], recorded or ()):
                raise Refused(rejection.finding() for rejection in rejections)

    def _probe(self, name: str) -> None:
        options = self.options
        pinning = self.predictions[name].change.pinning if name in self.predictions else None
        if options.probe_image and pinning:
            # Which CPUs a quantity reserves depends on a numbering that we do not know.
            listed = self.predictions[name].settings.get("reservedSystemCPUs")
            check = run_probe(
                self.api,
                name,
                options.probe_image,
                options.timeout,
                self.tick,
                namespace=options.probe_namespace,
                cpus=pinning.topology.threads_per_core if pinning.full_pcpus_only else 1,
                reserved=pinning.reserved_cpus if listed else (),
            )
            self.checks[name].append(check)
