"""OpenShift 3.9 to 3.11. The node turns `kubeletArguments` of node-config.yaml into the kubelet's flags."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..._common.errors import CpuManagerError
from ..._common.findings import Finding
from ..._formats.documents import load_map
from ..._formats.env_file import read_variables
from ..._kubelet.flags import FLAG_OF_FIELD, parse_flags
from ..._kubelet.settings import Settings, merge_settings
from ..._kubelet.version import Version
from ..._node.flavor import OWNED_ELSEWHERE, UPDATE_OWNER, ApiReader, Choices, Edit, Flavor, required_text
from ..._node.snapshot import Probe, Snapshot
from ..systemd.unit import UnitFlavor, full_unit_name, unit_of_process
from . import node_config as openshift3_node_config
from .node_groups import NAMESPACE, NodeGroup, read_group, require_supported

NODE_CONFIG = "/etc/origin/node/node-config.yaml"
BOOTSTRAP_CONFIG = "/etc/origin/node/bootstrap-node-config.yaml"
LAST_DOWNLOAD = "/etc/origin/node/tmp/node-config.yaml"  # the sync pod's; gone until its next pass once applied
HOSTNAME_OVERRIDE = "/etc/sysconfig/KUBELET_HOSTNAME_OVERRIDE"
HYPERKUBE = "/usr/bin/hyperkube"

_SERVICES = ("atomic-openshift-node", "origin-node")  # in the order in which the sync pod looks for their files
_SYSCONFIG_FILES = tuple(f"/etc/sysconfig/{service}" for service in _SERVICES)
# As the sync pod reads it: the first such line, to its end, with any quotes.
_GROUP_LINE = re.compile(r"^BOOTSTRAP_CONFIG_NAME=([^#\n].+)", re.MULTILINE)
_IN_CONTAINER = re.compile(r"^ExecStart=.*\b(?:docker|runc)\b", re.MULTILINE)
_ALL_IN_ONE = re.compile(r"^ExecStart=.*\bopenshift start node\b", re.MULTILINE)
_IMAGE_TAG = re.compile(r"v?3\.(9|10|11)\b")


@dataclass(frozen=True)
class OpenShift3(UnitFlavor):
    name = "openshift3"
    rank = 20
    default_root_directory = "/var/lib/origin/openshift.local.volumes"
    probe = Probe(
        units=_SERVICES,
        files=(NODE_CONFIG, BOOTSTRAP_CONFIG, LAST_DOWNLOAD, HOSTNAME_OVERRIDE, *_SYSCONFIG_FILES),
        root_directories=(default_root_directory,),
        binaries=(HYPERKUBE,),
    )
    allowed_exits = 1  # by the sync pod
    platform = "openshift3"

    @classmethod
    def detect(cls, snapshot: Snapshot, choices: Choices) -> Flavor | None:
        names = [full_unit_name(name) for name in ([choices.unit] if choices.unit else _SERVICES)]
        installed = [name for name in names if snapshot.unit_files(name)]
        if not installed or all(snapshot.text(path) is None for path in (NODE_CONFIG, BOOTSTRAP_CONFIG)):
            return None
        running = {unit_of_process(snapshot, process) for process in snapshot.kubelets} - {None}
        if running:  # it may belong to another distribution, and these be leftovers
            installed = [name for name in installed if name in running]
        installed.sort(key=lambda name: snapshot.units[name]["properties"].get("ActiveState") == "inactive")
        return cls(choices, installed[0]) if installed else None

    def config_path(self, snapshot: Snapshot) -> str:
        if not self.version(snapshot).at_least(1, 10):
            return self._variables(snapshot).get("CONFIG_FILE") or NODE_CONFIG
        return NODE_CONFIG if snapshot.text(NODE_CONFIG) is not None else BOOTSTRAP_CONFIG

    def flags(self, snapshot: Snapshot) -> Sequence[str]:
        """Those that the file gives and that we need. The node adds more of its own."""
        path = self.config_path(snapshot)
        text = required_text(snapshot, path, self.unit)
        document = load_map(text, path, as_text=True)
        manifests = document.get("podManifestConfig")
        directories = {
            "root-dir": document.get("volumeDirectory"),
            "pod-manifest-path": manifests.get("path") if isinstance(manifests, dict) else None,
        }
        flags = [
            f"--{name}={posixpath.join(posixpath.dirname(path), str(directory))}"
            for name, directory in directories.items()
            if directory
        ]
        if document.get("nodeName"):
            flags.append(f"--hostname-override={document['nodeName']}")
        return flags + openshift3_node_config.kubelet_flags(text, path)

    def version(self, snapshot: Snapshot) -> Version:
        """OpenShift 3.N has kubelet 1.N."""
        unit = "\n".join(snapshot.text(path) or "" for path in snapshot.units[self.unit]["files"])
        if _ALL_IN_ONE.search(unit) and HYPERKUBE not in snapshot.raw["versions"]:
            return Version(1, 9)
        if _IN_CONTAINER.search(unit) and (tag := _IMAGE_TAG.match(self._variables(snapshot).get("IMAGE_VERSION", ""))):
            return Version(1, int(tag[1]))
        return self.version_of(snapshot, [HYPERKUBE])

    def environment(self, snapshot: Snapshot) -> Mapping[str, str]:
        return {}

    def origin_of_flag(self, snapshot: Snapshot, flag: str) -> str | None:
        return self.config_path(snapshot)

    def running_flags(self, snapshot: Snapshot) -> Sequence[str] | None:
        return self.flags(snapshot) if self.flag_files(snapshot) else super().running_flags(snapshot)

    def flag_files(self, snapshot: Snapshot) -> Sequence[str]:
        """On 3.9 the kubelet is inside `openshift start node`."""
        process = self.process(snapshot)
        return [self.config_path(snapshot)] if process and process["argv"][1:3] == ["start", "node"] else []

    def edits(self, snapshot: Snapshot, patch: Settings) -> Iterator[Edit]:
        """For a node in a group this is the prediction: a rollout replaces it with a move to another group."""
        version, path, group = self.version(snapshot), self.config_path(snapshot), self.group_name(snapshot)
        require_supported(patch, version)
        before = required_text(snapshot, path, self.unit)
        if not version.at_least(1, 10):
            _require_possible_on_3_9(merge_settings(openshift3_node_config.read_settings(before, path), patch), group)
        text = openshift3_node_config.patch_text(before, path, patch)
        yield Edit({path: text}, findings=(_sync_reminder(group) if group else _inventory_reminder(text, path, patch),))

    def require_local_change(self, snapshot: Snapshot) -> None:
        if group := self.group_name(snapshot):
            raise CpuManagerError(
                f"The sync pod would write the node group {group} over this edit, which can stop the kubelet.",
                "Use the `rollout` playbook or the `node` role: they move the node to a group that has the settings.",
                OWNED_ELSEWHERE,
            )

    def after_reboot(self, snapshot: Snapshot) -> Snapshot | None:
        """The sync pod starts anew and writes its download. The last one tells, unless the group has changed since."""
        if self.group_name(snapshot) is None:
            return snapshot
        download = snapshot.text(LAST_DOWNLOAD)
        is_current = 0 < snapshot.modified(self.sysconfig_path(snapshot)) <= snapshot.modified(LAST_DOWNLOAD)
        return snapshot.with_files({NODE_CONFIG: download}) if download and is_current else None

    def from_platform(self, snapshot: Snapshot, api: ApiReader) -> tuple[Snapshot, str, str] | None:
        name = self.group_name(snapshot)
        if name is None:
            return None
        return (
            snapshot.with_files({NODE_CONFIG: self.synced_text(snapshot, read_group(api, name))}),
            f"the sync pod's next start (node group {name})",
            "Run `rollout` with the settings that you want: it moves the node to a group that has them.",
        )

    def group_name(self, snapshot: Snapshot) -> str | None:
        found = _GROUP_LINE.search(snapshot.text(self.sysconfig_path(snapshot)) or "")
        return found[1] if found else None

    def sysconfig_path(self, snapshot: Snapshot) -> str:
        return next((path for path in _SYSCONFIG_FILES if snapshot.text(path) is not None), _SYSCONFIG_FILES[-1])

    def synced_text(self, snapshot: Snapshot, group: NodeGroup) -> str:
        """node-config.yaml, byte for byte as the sync pod writes it."""
        override = (snapshot.text(HOSTNAME_OVERRIDE) or "").rstrip("\n")
        return group.text + (f"nodeName: {override}\n" if override else "")

    def files_in(self, snapshot: Snapshot, group: NodeGroup) -> dict[str, str]:
        """The files of a node that is in this group."""
        path = self.sysconfig_path(snapshot)
        sysconfig = _GROUP_LINE.sub(f"BOOTSTRAP_CONFIG_NAME={group.name}", snapshot.text(path) or "")
        return {NODE_CONFIG: self.synced_text(snapshot, group), path: sysconfig}

    def _variables(self, snapshot: Snapshot) -> Mapping[str, str]:
        path = f"/etc/sysconfig/{self.unit.removesuffix('.service')}"
        return read_variables(snapshot.text(path) or "", path)


def _require_possible_on_3_9(settings: Settings, group: str | None) -> None:
    if group:
        raise CpuManagerError(
            f"This OpenShift 3.9 node downloads its configuration from {NAMESPACE}/{group} at every start.",
            "Give it another bootstrap configuration by hand, or upgrade to 3.10 first.",
            OWNED_ELSEWHERE,
        )
    if settings.get("cpuManagerPolicy") == "static" and not settings.get("featureGates", {}).get("CPUManager"):
        raise CpuManagerError(
            "OpenShift 3.9 ignores the static policy without the feature gate CPUManager.",
            "Add `featureGates: {CPUManager: true}` to cpu_manager_settings (the modules' `settings`).",
        )


def _sync_reminder(group: str) -> Finding:
    return UPDATE_OWNER.finding(
        f"At its next start the sync pod will write the node group {group} over node-config.yaml.",
        "Before that, run `rollout` with the same settings: it moves the node to a group that has them.",
    )


def _inventory_reminder(text: str, path: str, patch: Settings) -> Finding:
    touched = [FLAG_OF_FIELD[name] for name in patch]
    arguments: dict[str, Any] = {}
    for flag in parse_flags(openshift3_node_config.kubelet_flags(text, path)):
        if flag.name in touched:
            arguments.setdefault(flag.name, []).append(flag.value)
    steps = [f"set {json.dumps(arguments)}"] if arguments else []
    if removed := [name for name in touched if name not in arguments]:
        steps.append(f"remove {', '.join(removed)}")
    return UPDATE_OWNER.finding(
        "openshift-ansible will write node-config.yaml anew, and a changed policy would then stop the kubelet.",
        f"Before its next run, in openshift_node_kubelet_args for these nodes, {' and '.join(steps)}.",
    )
