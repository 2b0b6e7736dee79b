"""Reads a node's kubelet, and says whether it would start."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..plugin_utils._actions.node_action import FLAVOR_SPEC, NodeAction
from ..plugin_utils._change import diagnosis
from ..plugin_utils._change.plan import Wanted, plan_change
from ..plugin_utils._kubelet.cpuset import format_cpuset
from ..plugin_utils._kubelet.fields import DEFAULTS, FIELDS
from ..plugin_utils._kubelet.settings import normalise_settings
from ..plugin_utils._kubelet.verdict import Verdict
from ..plugin_utils._kubelet.version import Version
from ..plugin_utils._node import cpusets
from ..plugin_utils._node.reading import Reading


class ActionModule(NodeAction):
    argument_spec = {**FLAVOR_SPEC, "settings": {"type": "dict"}, "kubelet_version": {"type": "raw"}}

    def perform(self, options: dict[str, Any]) -> dict[str, Any]:
        wanted = Wanted(normalise_settings(options["settings"]))
        version = Version.parse(options["kubelet_version"]) if options["kubelet_version"] else None
        return self.session(options).study(lambda reading: _information(reading, wanted, version))


def _information(reading: Reading, wanted: Wanted, version: Version | None) -> dict[str, Any]:
    asked_about = reading
    if wanted:
        edit = plan_change(reading, wanted).edit
        asked_about = reading.edited(edit)
    verdict = replace(asked_about, what_if_version=version).verdict
    topology = reading.topology
    findings = [*verdict.findings, *diagnosis.health(reading), *cpusets.stale_cpusets(reading)]
    return {
        "node_name": reading.node_name,
        "flavor": reading.flavor.name,
        "version": str(reading.inputs.version),
        "running": not reading.is_down,
        "root_dir": reading.root_directory,
        "topology": {
            "cpus": topology.rows,
            "online_cpus": format_cpuset(topology.online),
            "threads_per_core": topology.threads_per_core,
            "shape": topology.shape,
        },
        "settings": {name: _setting(reading, name) for name in FIELDS},
        "exclusive": cpusets.exclusive(reading),
        "verdict": _verdict(verdict),
        "findings": [finding.as_dict() for finding in findings],
    }


def _setting(reading: Reading, name: str) -> dict[str, Any]:
    running = reading.running
    known = running is not None and name in running.known
    # A value that is merely unproven is still the best answer; one from a file that has changed is none.
    running_value = (
        running.settings.get(name, DEFAULTS.get(name)) if running and (known or not running.changed_files) else None
    )
    return {
        "running": running_value,
        "running_known": known,
        "next_start": reading.settings.get(name, DEFAULTS.get(name)),
        "source": reading.source_of(name),
    }


def _verdict(verdict: Verdict) -> dict[str, Any]:
    return {
        "starts": verdict.starts,
        "reserved_cpus": None if verdict.reserved_cpus is None else format_cpuset(verdict.reserved_cpus),
        "reset_fixes": verdict.reset_fixes,
        "findings": [finding.as_dict() for finding in verdict.findings],
    }
