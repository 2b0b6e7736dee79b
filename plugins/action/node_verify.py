"""Prove through the API that one Node's kubelet and pods work."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..plugin_utils._actions.base import Action
from ..plugin_utils._actions.options import require_at_least
from ..plugin_utils._cluster.client import ApiClient
from ..plugin_utils._cluster.connection import CONNECTION_SPEC, connect, preload
from ..plugin_utils._cluster.kubelet_health import Expectation, verify_kubelet
from ..plugin_utils._cluster.probe import run_probe
from ..plugin_utils._cluster.static_pods import wait_for_static_pods
from ..plugin_utils._cluster.waiting import Tick, patiently, throttled
from ..plugin_utils._cluster.workloads import PodsBefore, recreate_rejected, remember, wait_for_displaced, wait_for_pods
from ..plugin_utils._common.checks import CheckResult, findings_for
from ..plugin_utils._common.errors import Refused
from ..plugin_utils._common.findings import Finding, errors_in
from ..plugin_utils._kubelet.cpuset import parse_cpuset
from ..plugin_utils._kubelet.quantity import millicores
from ..plugin_utils._kubelet.settings import normalise_settings

# Ansible imports this file before it forks, so the import is paid once and not by every task.
preload()


class ActionModule(Action):
    _requires_connection = False

    argument_spec = {
        **CONNECTION_SPEC,
        "name": {"type": "str", "required": True},
        "settings": {"type": "dict", "default": {}},
        "restarted_at": {"type": "float"},
        "allocatable_cpu": {"type": "raw"},
        "boot_id": {"type": "str"},
        "pods_before": {"type": "dict"},
        "static_pods": {"type": "list", "elements": "str", "default": []},
        "timeout": {"type": "int", "default": 180},
        "pods_timeout": {"type": "int", "default": 300},
        "watch_seconds": {"type": "int", "default": 5},
        "recreate_rejected": {"type": "bool", "default": False},
        "probe_image": {"type": "str"},
        "probe_namespace": {"type": "str", "default": "default"},
        "probe_cpus": {"type": "int", "default": 1},
    }

    def perform(self, options: dict[str, Any]) -> dict[str, Any]:
        require_at_least(1, options, "timeout", "pods_timeout", "probe_cpus")
        require_at_least(0, options, "watch_seconds", "restarted_at")
        api = connect(options, self.environment())
        verification = Verification(api, options, throttled(self.progress), self.check_mode)
        verification.run()
        result = {
            "changed": bool(verification.recreated),
            "checks": [check.as_dict() for check in verification.checks],
            "findings": [finding.as_dict() for finding in verification.findings],
            "recreated": verification.recreated,
        }
        if errors := errors_in(verification.findings):
            result.update(failed=True, msg=str(Refused(errors)))
        return result


class Verification:
    def __init__(self, api: ApiClient, options: dict[str, Any], tick: Tick, check_mode: bool) -> None:
        self.api = api
        self.options = options
        self.tick = tick
        self.check_mode = check_mode
        self.name = options["name"]
        self.expected = Expectation(
            options["restarted_at"],
            normalise_settings(options["settings"]),
            None if options["allocatable_cpu"] in (None, "") else millicores(options["allocatable_cpu"]),
            options["boot_id"],
        )
        self.before = PodsBefore.from_dict(options["pods_before"]) if options["pods_before"] else None
        self.checks: list[CheckResult] = []
        self.findings: list[Finding] = []
        self.recreated: list[str] = []

    def run(self) -> None:
        self.checks = verify_kubelet(self.api, self.name, self.expected, self.options["timeout"], self.tick)
        self.findings = findings_for(self.checks, self.name)
        steps: dict[str, Callable[[], CheckResult]] = {
            "static_pods": self._static_pods,
            "pods": self._pods,
            "workloads": self._workloads,
            "probe": self._probe,
        }
        for name, step in steps.items():
            if errors_in(self.findings):
                self.checks.append(CheckResult(name, "not_checked", "an earlier check failed"))
                continue
            try:
                self.checks.append(step())
            except Refused as refusal:
                self.findings += refusal.reasons
                self.checks.append(CheckResult(name, "failed", refusal.message.rstrip(".")))

    def _static_pods(self) -> CheckResult:
        timeout, expected = self.options["pods_timeout"], self.options["static_pods"]
        return wait_for_static_pods(self.api, self.name, timeout, self.tick, expected)

    def _pods(self) -> CheckResult:
        api, names, timeout, watch = self.api, [self.name], self.options["pods_timeout"], self.options["watch_seconds"]
        before = self.before or patiently(lambda: remember(api, names, self.expected.restarted_at), timeout, self.tick)
        findings = wait_for_pods(api, names, before, timeout, self.tick, watch)
        if errors_in(findings) and self.options["recreate_rejected"] and not self.check_mode:
            recreated = recreate_rejected(api, names, before, timeout, self.tick)
            self.recreated = recreated.pods
            if recreated.pods:
                findings = wait_for_pods(api, names, recreated.before, timeout, self.tick, watch)
        if errors_in(findings):
            raise Refused(findings)
        self.findings += findings
        if self.before:
            return CheckResult("pods", "passed", "the pods that stayed are Ready, and none was rejected")
        return CheckResult(
            "pods", "passed", "no pod was newly rejected or is stuck; there is no `pods_before` to compare with"
        )

    def _workloads(self) -> CheckResult:
        if self.before is None:
            return CheckResult("workloads", "not_checked", "no `pods_before` was given")
        deferred = wait_for_displaced(self.api, self.before, self.options["pods_timeout"], self.tick)
        self.findings += deferred
        if deferred:
            return CheckResult("workloads", "not_checked", "some pods cannot be placed while the node is cordoned")
        return CheckResult("workloads", "passed", "the owners of evicted pods have as many Ready pods as before")

    def _probe(self) -> CheckResult:
        options = self.options
        if not options["probe_image"] or self.check_mode:
            return CheckResult(
                "probe", "not_checked", "check mode" if options["probe_image"] else "no `probe_image` was given"
            )
        check = run_probe(
            self.api,
            self.name,
            options["probe_image"],
            options["pods_timeout"],
            self.tick,
            namespace=options["probe_namespace"],
            cpus=options["probe_cpus"],
            reserved=parse_cpuset(self.expected.settings.get("reservedSystemCPUs") or ""),
        )
        self.findings += findings_for([check], self.name)
        return check
