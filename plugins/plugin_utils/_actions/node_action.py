"""What the modules that work on one node's kubelet share."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ansible.utils.display import Display

from .._change.diagnosis import unknown_finding
from .._change.diff import diff_of
from .._change.plan import Change, Wanted, plan_change
from .._common.errors import CpuManagerError
from .._distributions import all_flavors
from .._fleet.node_session import NodeSession, Timeouts
from .._kubelet.settings import normalise_settings
from .._node.flavor import Choices
from .base import Action
from .permissions import PERMISSIONS_SPEC, permissions_in

FLAVOR_SPEC: dict[str, dict[str, Any]] = {"flavor": {"type": "str", "default": "auto"}, "unit": {"type": "str"}}
CHANGE_SPEC: dict[str, dict[str, Any]] = {
    **FLAVOR_SPEC,
    **PERMISSIONS_SPEC,
    "settings": {"type": "dict", "required": True},
    "edit_main_file": {"type": "bool", "default": False},
    "allow_unknown": {"type": "bool", "default": False},
}


class NodeAction(Action):
    def session(self, options: dict[str, Any], timeouts: Timeouts | None = None) -> NodeSession:
        choices = Choices(options["flavor"].strip().lower(), options["unit"], options.get("edit_main_file", False))
        return NodeSession(self, all_flavors(), choices, timeouts, permissions=permissions_in(options))

    def planned(self, session: NodeSession, options: dict[str, Any]) -> Change:
        wanted = Wanted(normalise_settings(options["settings"]))
        if not wanted:
            raise CpuManagerError("`settings` is empty.", "Give at least one, such as {cpuManagerPolicy: static}.")
        change = session.study(lambda reading: plan_change(reading, wanted))
        if change.writes or change.switches:
            change.before.flavor.require_local_change(change.before.snapshot)
        return change

    def noting_doubt(self, change: Change, remedy: str) -> Change:
        """These modules have no API to ask, and an `ok` must not pass for a proof."""
        if not change.running_unknown:
            return change
        doubt = unknown_finding(change.before, remedy)
        Display().warning(f"{self.host}: {doubt.message} {doubt.remedy}")
        return replace(change, findings=(*change.findings, doubt))

    def described(self, change: Change) -> dict[str, Any]:
        result = {
            "flavor": change.before.flavor.name,
            "files": change.paths,
            "settings": change.after.settings,
            "findings": [finding.as_dict() for finding in change.findings],
        }
        return {**result, "diff": diff_of(change)} if self.diff_mode else result
