"""Node groups of OpenShift 3.10 and 3.11: ConfigMaps that a sync pod copies to every node of the group.

Any change to one restarts all its kubelets within three minutes, undrained and with their old state. So a group is
never edited: a new one is derived, and nodes move to it.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..._common.errors import CpuManagerError
from ..._common.findings import Code
from ..._common.wording import shown
from ..._formats.documents import load_map
from ..._kubelet.fields import FLAG_OF_FIELD, SINCE_MINOR
from ..._kubelet.flags import parse_flags
from ..._kubelet.settings import Settings, needed_changes
from ..._kubelet.version import Version
from . import node_config as openshift3_node_config

if TYPE_CHECKING:
    from ..._cluster.client import ApiClient
    from ..._node.flavor import ApiReader

GROUP_UNUSABLE = Code("node_group_unusable", "error", "An OpenShift 3 node group is missing, or is not a node group.")
GROUP_TAKEN = Code("node_group_taken", "error", "The new node group's name belongs to a group with other content.")
NOT_IN_OPENSHIFT3 = Code("setting_not_in_openshift3", "error", "OpenShift 3's kubelet does not have a setting.")

NAMESPACE = "openshift-node"
KEY = "node-config.yaml"
BASE_ANNOTATION = "cpu-manager.nodeops/derived-from"

_CONFIG_MAPS = f"/api/v1/namespaces/{NAMESPACE}/configmaps"
_NAME = re.compile(r"[a-z0-9](?:[-a-z0-9.]{0,251}[a-z0-9])?")
_LONGEST_BASE = 240
_ALTERNATIVES = {
    "reservedSystemCPUs": "Reserve an amount instead, such as cpu_manager_kube_reserved=cpu=500m (`kubeReserved`): "
    "the kubelet rounds it up to whole CPUs, and takes them from the first cores."
}


@dataclass(frozen=True)
class NodeGroup:
    """`base` is the group that the first derivation began with, so that names do not grow."""

    name: str
    base: str
    data: Mapping[str, str] = field(repr=False)
    labels: Mapping[str, str] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return self.data[KEY]

    @property
    def place(self) -> str:
        return f"{KEY} in the ConfigMap {NAMESPACE}/{self.name}"

    @property
    def flags(self) -> list[str]:
        return openshift3_node_config.kubelet_flags(self.text, self.place)

    @property
    def settings(self) -> Settings:
        return openshift3_node_config.read_settings(self.text, self.place)

    def manifest(self) -> dict[str, Any]:
        metadata = {"name": self.name, "labels": dict(self.labels), "annotations": {BASE_ANNOTATION: self.base}}
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": dict(self.data)}

    def says_the_same(self, other: NodeGroup) -> bool:
        """openshift-ansible writes a group anew in its own style."""
        same_rest = {**self.data, KEY: ""} == {**other.data, KEY: ""}
        return same_rest and load_map(self.text, self.place, True) == load_map(other.text, other.place, True)


def require_supported(patch: Settings, version: Version) -> None:
    for name, value in patch.items():
        if value is not None and not version.at_least(1, SINCE_MINOR.get(name, 0)):
            raise CpuManagerError(
                f"OpenShift 3's kubelet {version} has no {name}: it exists from 1.{SINCE_MINOR[name]}.",
                _ALTERNATIVES.get(name, "Leave it out: nothing in OpenShift 3 does the same."),
                NOT_IN_OPENSHIFT3,
            )


def require_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise CpuManagerError(
            f"{shown(name)} cannot be the name of a node group.",
            "Use lower-case letters, digits, dashes and dots, without quotes.",
            GROUP_UNUSABLE,
        )
    return name


def group_of(config_map: Mapping[str, Any]) -> NodeGroup:
    metadata, data = config_map["metadata"], config_map.get("data") or {}
    if KEY not in data:
        raise CpuManagerError(
            f"The ConfigMap {NAMESPACE}/{metadata['name']} has no {KEY}.", "Name a node group.", GROUP_UNUSABLE
        )
    base = (metadata.get("annotations") or {}).get(BASE_ANNOTATION, "")
    return NodeGroup(
        metadata["name"], base if _NAME.fullmatch(base) else metadata["name"], data, metadata.get("labels") or {}
    )


def derive(group: NodeGroup, requested: Settings, version: Version, name: str | None = None) -> NodeGroup:
    """The group itself if it has the settings and no name is given. The same content always gets the same name."""
    patch = needed_changes(group.settings, requested)
    if not patch and name is None:
        return group
    require_supported(patch, version)
    data = {**group.data, KEY: openshift3_node_config.patch_text(group.text, group.place, patch)}
    digest = hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:8]
    name = name or f"{group.base[:_LONGEST_BASE]}-cpu-{digest}"
    return NodeGroup(require_name(name), group.base, data, group.labels)


def find_group(api: ApiReader, name: str) -> NodeGroup | None:
    config_map = api.find(f"{_CONFIG_MAPS}/{require_name(name)}")
    return group_of(config_map) if config_map else None


def read_group(api: ApiReader, name: str) -> NodeGroup:
    group = find_group(api, name)
    if group is None:
        raise CpuManagerError(
            f"The node group {name} does not exist: there is no such ConfigMap in {NAMESPACE}.",
            "Correct the name, or create the group with openshift-ansible's openshift_node_group.yml.",
            GROUP_UNUSABLE,
        )
    return group


def as_stored(wanted: NodeGroup, stored: NodeGroup | None) -> NodeGroup:
    """Nodes get the stored bytes, so those count if the group exists."""
    if stored and not stored.says_the_same(wanted):
        raise CpuManagerError(
            f"The node group {wanted.name} exists with other content, and nodes may be using it.",
            "Delete that ConfigMap if no node names it in BOOTSTRAP_CONFIG_NAME; or derive a group of another name "
            "with openshift_node_group.",
            GROUP_TAKEN,
        )
    return stored or wanted


def create_group(api: ApiClient, group: NodeGroup) -> bool:
    """False if it exists already, byte for byte."""
    from ..._cluster.client import ApiError

    stored = find_group(api, group.name)
    if stored is None:
        try:
            api.create(_CONFIG_MAPS, group.manifest())
            return True
        except ApiError as error:
            if error.status != 409:
                raise
            stored = read_group(api, group.name)
    if stored.data != group.data:
        raise CpuManagerError(
            f"The node group {group.name} changed after the plan was made.", "Run again for a new plan.", GROUP_TAKEN
        )
    return False


def inventory_entry(group: NodeGroup) -> dict[str, Any]:
    """The group as an item of `openshift_node_groups`, as far as our settings and its node labels go."""
    values: dict[str, list[str]] = {}
    for flag in parse_flags(group.flags):
        values.setdefault(flag.name, []).append(flag.value)
    labels = [label for value in values.get("node-labels", ()) for label in value.split(",") if label]
    edits = [
        {"key": f"kubeletArguments.{name}", "value": values[name]} for name in FLAG_OF_FIELD.values() if name in values
    ]
    return {"name": group.name, "labels": labels, "edits": edits}
