"""Which pool a node is in, whose turn it is, and what an update does to it, as the stand-in operator decides them.

Follows openshift/machine-config-operator at 7ff337a4f (main, 4.23):

- pkg/helpers/helpers.go: `GetPoolsForNode`
- pkg/controller/node/node_controller.go: `getAllCandidateMachines`
- pkg/controller/common/layered_node_state.go: `CheckNodeReady`, `IsUnavailableForUpdate`
- pkg/daemon/update.go: `calculatePostConfigChangeNodeDisruptionAction`
"""

from pathlib import PurePosixPath

from . import rendering
from .crds import GROUP

_HEALTHY = {"Ready": "True", "DiskPressure": "False", "NetworkUnavailable": "False"}
REBOOT = [{"type": "Reboot"}]


def told(node: dict, key: str) -> str:
    return node["metadata"]["annotations"].get(f"{GROUP}/{key}", "")


def pool_of(node: dict, pools: list[dict]) -> str | None:
    names = {pool["metadata"]["name"] for pool in pools if rendering.matches(pool["spec"]["nodeSelector"], node)}
    custom = names - {"master", "worker"}
    if len(custom) > 1:
        return None
    return next((name for name in ("master", *custom, "worker") if name in names), None)


def is_ready(node: dict) -> bool:
    return any((each["type"], each["status"]) == ("Ready", "True") for each in node["status"]["conditions"])


def is_in_service(node: dict) -> bool:
    healthy = all(each["status"] == _HEALTHY.get(each["type"], each["status"]) for each in node["status"]["conditions"])
    return healthy and not node.get("spec", {}).get("unschedulable")


def is_done(node: dict) -> bool:
    return told(node, "currentConfig") == told(node, "desiredConfig") and told(node, "state") == "Done"


def is_unavailable(node: dict) -> bool:
    return not is_in_service(node) or not (is_done(node) or _is_failing(node))


def next_nodes(pool: dict, nodes: list[dict]) -> list[dict]:
    target = pool["spec"]["configuration"]["name"]
    failing = [node for node in nodes if _is_failing(node) and told(node, "desiredConfig") == target]
    room = (pool["spec"].get("maxUnavailable") or 1) - sum(map(is_unavailable, nodes)) - len(failing)
    return [node for node in nodes if told(node, "desiredConfig") != target and is_in_service(node)][: max(0, room)]


def actions(current: dict, desired: dict, policies: list[dict]) -> list[dict]:
    """What follows the writing of files, given the file policies in the status of MachineConfiguration/cluster."""
    if current["spec"]["kernelArguments"] != desired["spec"]["kernelArguments"]:
        return REBOOT
    before, after = rendering.files_of(current), rendering.files_of(desired)
    found = []
    for path in sorted(path for path in {*before, *after} if before.get(path) != after.get(path)):
        covering = [each for each in policies if PurePosixPath(path).is_relative_to(each["path"])]
        found += max(covering, key=lambda each: len(each["path"]))["actions"] if covering else REBOOT
    return REBOOT if REBOOT[0] in found else found


def _is_failing(node: dict) -> bool:
    return told(node, "state") in ("Degraded", "Unreconcilable")
