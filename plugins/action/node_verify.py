"""Prove through the API that one Node's kubelet and pods work."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._actions.base import Action
from ..plugin_utils._actions.options import require_at_least
from ..plugin_utils._cluster.baseline import PodsBefore
from ..plugin_utils._cluster.connection import CONNECTION_SPEC, connect, preload
from ..plugin_utils._cluster.verification import CHECKS, Expectation, Probe, Subject, Verification
from ..plugin_utils._cluster.waiting import throttled
from ..plugin_utils._common.errors import Refused
from ..plugin_utils._common.findings import errors_in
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
        subject = _subject(options, self.check_mode)
        verification = Verification(
            connect(options, self.environment()),
            kubelet_timeout=options["timeout"],
            pods_timeout=options["pods_timeout"],
            tick=throttled(self.progress),
            watch_seconds=options["watch_seconds"],
            recreate_rejected=options["recreate_rejected"] and not self.check_mode,
        )
        verification.run(CHECKS, [subject])
        result = {
            "changed": bool(verification.recreated),
            "checks": [check.as_dict() for check in subject.results.values()],
            "findings": [finding.as_dict() for finding in subject.findings],
            "recreated": verification.recreated,
        }
        if errors := errors_in(subject.findings):
            result.update(failed=True, msg=str(Refused(errors)))
        return result


def _subject(options: dict[str, Any], check_mode: bool) -> Subject:
    settings = normalise_settings(options["settings"])
    expected = Expectation(
        options["restarted_at"],
        settings,
        None if options["allocatable_cpu"] in (None, "") else millicores(options["allocatable_cpu"]),
        options["boot_id"],
        static_pods=options["static_pods"],
    )
    probe = None
    if options["probe_image"] and not check_mode:
        reserved = parse_cpuset(settings.get("reservedSystemCPUs") or "")
        probe = Probe(options["probe_image"], options["probe_namespace"], options["probe_cpus"], reserved)
    baseline = PodsBefore.from_dict(options["pods_before"]) if options["pods_before"] else None
    return Subject(options["name"], expected, baseline, probe)
