"""Patches the kubelet arguments in Rancher's Cluster object. It reaches no node."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._actions.base import Action
from ..plugin_utils._actions.options import require_at_least
from ..plugin_utils._cluster.connection import CONNECTION_SPEC, connect, preload
from ..plugin_utils._common.errors import CpuManagerError
from ..plugin_utils._common.findings import Code
from ..plugin_utils._distributions.rke1.arguments import flags_diff, spelled_differently
from ..plugin_utils._distributions.rke1.rancher_cluster import Cluster, one_at_a_time, set_flags
from ..plugin_utils._formats.flag_list import patch_flags
from ..plugin_utils._kubelet.flags import settings_from_flags
from ..plugin_utils._kubelet.settings import Settings, needed_changes, normalise_settings, same_value

NO_RESET = Code("rancher_does_not_reset", "error", "Kubelets may refuse their state, and Rancher does not reset it.")

# A policy's state also records what was reserved under it.
_RECORDED_IN_STATE = {
    "cpuManagerPolicy": ("reservedSystemCPUs", "kubeReserved", "systemReserved", "cpuManagerPolicyOptions"),
    "memoryManagerPolicy": ("reservedMemory",),
}

preload()


class ActionModule(Action):
    _requires_connection = False

    argument_spec = {
        **CONNECTION_SPEC,
        "cluster": {"type": "str", "required": True},
        "settings": {"type": "dict", "required": True},
        "allow_pending_reset": {"type": "bool", "default": False},
        "drain": {"type": "bool", "default": True},
        "drain_timeout": {"type": "int", "default": 600},
        "force": {"type": "bool", "default": False},
        "delete_emptydir_data": {"type": "bool", "default": False},
        "grace_period": {"type": "int"},
    }

    def perform(self, options: dict[str, Any]) -> dict[str, Any]:
        require_at_least(1, options, "drain_timeout")
        require_at_least(0, options, "grace_period")
        wanted = normalise_settings(options["settings"])
        if not wanted:
            raise CpuManagerError("`settings` is empty.", "Give at least one, such as cpuManagerPolicy.")
        if wanted.get("cpuManagerPolicy") == "none":
            wanted["cpuManagerPolicyOptions"] = None  # they would be fatal
        api = connect(options, self.environment())
        cluster = Cluster.read(api, options["cluster"])
        before = settings_from_flags(cluster.flags)
        flags = patch_flags(cluster.flags, needed_changes(before, wanted))
        after, names = settings_from_flags(flags), spelled_differently(cluster.flags, flags)
        at_risk = fields_that_outdate_state(before, after)
        result = {"changed": bool(names), "before": before, "after": after, "reset_required": bool(at_risk)}
        if not names:
            return result

        cluster.require_editable()
        cluster.require_idle()
        cluster.require_windows_apart(names, flags)
        if at_risk and not options["allow_pending_reset"]:
            raise CpuManagerError(
                f"With the new {', '.join(at_risk)}, every kubelet of {cluster.id} may refuse its state file and loop.",
                "Use the `rollout` playbook, which prepares each node first; or set `allow_pending_reset` and run "
                "`repair` as Rancher reaches each node.",
                NO_RESET,
            )
        if not self.check_mode:
            how = [
                options[name] for name in ("drain", "drain_timeout", "force", "delete_emptydir_data", "grace_period")
            ]
            set_flags(api, cluster, names, flags, one_at_a_time(*how))
        if self.diff_mode:
            result["diff"] = flags_diff(f"Rancher's cluster {cluster.id}", cluster.flags, flags)
        return result


def fields_that_outdate_state(before: Settings, after: Settings) -> list[str]:
    fields = []
    for policy, recorded in _RECORDED_IN_STATE.items():
        fields += [policy, *(() if same_value(policy, before.get(policy), None) else recorded)]
    return [field for field in fields if not same_value(field, before.get(field), after.get(field))]
