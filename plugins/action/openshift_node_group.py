"""Derives an OpenShift 3 node group that has the settings. No existing group is ever edited."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._actions.base import Action
from ..plugin_utils._cluster.connection import CONNECTION_SPEC, connect, preload
from ..plugin_utils._common.errors import CpuManagerError, Refused
from ..plugin_utils._common.findings import errors_in
from ..plugin_utils._distributions.openshift3.node_groups import (
    NodeGroup,
    as_stored,
    create_group,
    derive,
    find_group,
    inventory_entry,
    read_group,
)
from ..plugin_utils._kubelet.effective import KubeletInputs
from ..plugin_utils._kubelet.machine import Machine
from ..plugin_utils._kubelet.settings import normalise_settings
from ..plugin_utils._kubelet.topology import Topology
from ..plugin_utils._kubelet.verdict import predict_start
from ..plugin_utils._kubelet.version import Version

# Ansible imports this file before it forks, so the import is paid once and not by every task.
preload()

_VERSION = Version(1, 11)  # 1.10 has the same settings
_AMPLE_CPUS = 256


class ActionModule(Action):
    _requires_connection = False

    argument_spec = {
        **CONNECTION_SPEC,
        "source": {"type": "str", "required": True},
        "name": {"type": "str"},
        "settings": {"type": "dict", "required": True},
    }

    def perform(self, options: dict[str, Any]) -> dict[str, Any]:
        settings = normalise_settings(options["settings"])
        if not settings:
            raise CpuManagerError("`settings` is empty.", "Give at least one, such as {cpuManagerPolicy: static}.")
        api = connect(options, self.environment())
        source = read_group(api, options["source"])
        wanted = derive(source, settings, _VERSION, options["name"] or None)
        _require_start_somewhere(wanted)
        stored = find_group(api, wanted.name)
        group = as_stored(wanted, stored)
        result = {
            "changed": stored is None and (self.check_mode or create_group(api, group)),
            "name": group.name,
            "settings": group.settings,
            "inventory": inventory_entry(group),
        }
        if self.diff_mode and result["changed"]:
            headers = {"before_header": source.name, "after_header": group.name}
            result["diff"] = {**headers, "before": source.settings, "after": group.settings}
        return result


def _require_start_somewhere(group: NodeGroup) -> None:
    """The group's nodes are not known here, so only what is fatal on any machine is refused."""
    machine = Machine(Topology.from_rows([cpu, 0, cpu, 0] for cpu in range(_AMPLE_CPUS)))
    verdict = predict_start(KubeletInputs(_VERSION, group.flags, None), machine, None)
    if verdict.starts is False:
        raise Refused(errors_in(verdict.findings))
