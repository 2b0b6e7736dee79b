"""Node disruption policies, with which the operator applies a changed file without the reboot that we count on.

Only a boot deletes the kubelet's state files, so a mere restart can leave it crashing. Nor need there be a drain.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePosixPath

from ..._change.diagnosis import differences
from ..._cluster.client import ApiClient, ApiError, Json
from ..._cluster.objects import status_of
from ..._common.findings import Code, Finding
from .machine_config import KUBELET_CONF, SIZING_FILE, Outlook, spec_of
from .pool import Pool, version_of
from .prediction import NodeView

NO_REBOOT = Code("disruption_policy_skips_reboot", "error", "A node disruption policy would replace the needed reboot.")
POLICIES_UNREAD = Code("disruption_policies_unread", "warning", "OpenShift's node disruption policies cannot be read.")

_PATH = "/apis/operator.openshift.io/v1/machineconfigurations/cluster"
_ON_FROM_MINOR = 30  # OpenShift 4.17


def disruption_findings(api: ApiClient, pool: Pool, nodes: Iterable[NodeView], wanted: Outlook) -> Iterator[Finding]:
    changes = {files for node in nodes if (files := _changed_files(node.booted.generated, wanted.generated))}
    if not changes:
        return
    try:
        policies = _file_policies(api.find(_PATH) or {})
    except ApiError as error:
        if error.status != 403:
            raise
        # The role that 0.1.0 shipped lacks this right, and must keep working.
        if any(version_of(node).at_least(1, _ON_FROM_MINOR) for node in pool.nodes):
            yield POLICIES_UNREAD.finding(
                f"MachineConfiguration/cluster cannot be read. A policy in it for {KUBELET_CONF} would replace the "
                "reboot, and could leave kubelets crashing on their old state.",
                "Allow `get` on machineconfigurations in operator.openshift.io, as examples/rbac.yml does.",
            )
        return
    for files in sorted(changes):
        covering = [_closest(policies, path) for path in files]
        actions = {path: policies[path] for path in covering if path}
        if all(covering) and not any("Reboot" in each for each in actions.values()):
            told = "; ".join(f"{', '.join(each)} for {path}" for path, each in actions.items())
            yield NO_REBOOT.finding(
                f"MachineConfiguration/cluster has the operator apply {' and '.join(files)} without a reboot ({told}). "
                "The kubelet would keep its old settings, or be restarted on its old state.",
                f"In its spec.nodeDisruptionPolicy.files, give {files[0]} the action Reboot.",
            )


def _changed_files(booted: Outlook, wanted: Outlook) -> tuple[str, ...]:
    """Those that change for certain. Empty if a kernel argument does too, since that always reboots."""
    differs = {
        KUBELET_CONF: differences(booted.settings, wanted.settings, "", ""),
        SIZING_FILE: booted.sizing != wanted.sizing,
    }
    reboots = booted.nosmt != wanted.nosmt or booted.isolates_otherwise(wanted)
    return () if reboots else tuple(path for path in differs if differs[path])


def _file_policies(configuration: Json) -> dict[str, list[str]]:
    """The status adds the defaults to the spec, and may lag behind it."""
    in_effect = (status_of(configuration).get("nodeDisruptionPolicyStatus") or {}).get("clusterPolicies") or {}
    asked = spec_of(configuration).get("nodeDisruptionPolicy") or {}
    files = [*(in_effect.get("files") or ()), *(asked.get("files") or ())]
    return {each["path"]: [action["type"] for action in each.get("actions") or ()] for each in files}


def _closest(policies: Mapping[str, list[str]], path: str) -> str | None:
    return max((each for each in policies if PurePosixPath(path).is_relative_to(each)), key=len, default=None)
