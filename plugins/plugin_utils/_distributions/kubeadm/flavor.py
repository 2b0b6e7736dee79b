"""kubeadm. An upgrade writes config.yaml anew, and leaves KUBELET_EXTRA_ARGS and drop-ins alone."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ..._common.errors import CpuManagerError
from ..._formats.documents import edit_document
from ..._formats.env_file import set_variable
from ..._formats.service_command import is_volatile, lasting_environment_files, set_service_variable
from ..._kubelet.flags import last_value
from ..._kubelet.settings import Settings
from ..._node.flavor import UPDATE_OWNER, ApiReader, Edit
from ..._node.snapshot import Probe, Snapshot
from ..systemd.flavor import Systemd
from ..systemd.unit import service_files
from . import sizing

EXTRA_ARGS = "KUBELET_EXTRA_ARGS"
KUBEADM_ARGS = "KUBELET_KUBEADM_ARGS"
DROP_IN = "99-nodeops-cpu-manager.conf"
_DROP_IN_AFTER_SIZING = "zz-nodeops-cpu-manager.conf"  # the sizing script's own file sorts after any number
_INSTALLERS_DROP_IN = "10-kubeadm.conf"
# The second is for a node where the usual one holds files that its kubelet does not read today.
_DROP_IN_DIRECTORIES = ("/etc/kubernetes/kubelet.conf.d", "/etc/kubernetes/nodeops-cpu-manager.conf.d")
# With --config-dir the kubelet forgets that this list was empty in the main file, and applies its default.
_LOST_WHEN_EMPTY = "enforceNodeAllocatable"
_CONFIG_MAPS = "/api/v1/namespaces/kube-system/configmaps"
_REMEDY = (
    "Put the same settings in the ConfigMap kube-system/kubelet-config, or in a kubeadm patch, before the upgrade."
)


@dataclass(frozen=True)
class Kubeadm(Systemd):
    name = "kubeadm"
    rank = 90
    probe = Probe(directories=_DROP_IN_DIRECTORIES)

    def is_laid_out_so(self, snapshot: Snapshot) -> bool:
        return KUBEADM_ARGS in self.command(snapshot).variables

    def variable_for_flags(self, snapshot: Snapshot) -> str | None:
        if EXTRA_ARGS not in self.command(snapshot).variables:
            return super().variable_for_flags(snapshot)
        # An upgrade keeps the flags that it finds in kubeadm's own variable.
        return KUBEADM_ARGS if is_volatile(self._home_of_extra_args(snapshot)) else EXTRA_ARGS

    def refusal_to_write(self, snapshot: Snapshot, path: str) -> CpuManagerError | None:
        by_sizing = sizing.refusal_to_write(path) if sizing.is_sized(snapshot, self.unit) else None
        return by_sizing or super().refusal_to_write(snapshot, path)

    def preferred_edit(self, snapshot: Snapshot, patch: Settings) -> Edit:
        return self._outside_installers_drop_in(snapshot, lambda node: self._edit_of_files(node, patch))

    def edit_of_flags(self, snapshot: Snapshot, patch: Settings, variable: str | None) -> Edit:
        return self._outside_installers_drop_in(snapshot, lambda node: Edit(self.patched(node, patch, None, variable)))

    def _home_of_extra_args(self, snapshot: Snapshot) -> str:
        return self.command(snapshot).assigned_in.get(EXTRA_ARGS, "")

    def _outside_installers_drop_in(self, snapshot: Snapshot, make: Callable[[Snapshot], Edit]) -> Edit:
        """KubeKey and Sealos assign the extra arguments in their 10-kubeadm.conf, which an upgrade writes anew.

        The administrator's environment file outranks it, so the arguments are copied there and then edited.
        """
        home = self._home_of_extra_args(snapshot)
        if posixpath.basename(home) != _INSTALLERS_DROP_IN:
            return make(snapshot)
        files = service_files(snapshot, self.unit)
        places = [path for path in lasting_environment_files(files) if not path.endswith("/kubeadm-flags.env")]
        if not places:
            edit = make(snapshot)
            undone = UPDATE_OWNER.finding(
                f"An installer that writes {home} anew, as at an upgrade, undoes our edit of it.",
                f"Give the installer the flags that {EXTRA_ARGS} now has there, before it runs again.",
            )
            return replace(edit, findings=(*edit.findings, undone)) if home in edit.texts else edit
        place, arguments = places[-1], self.environment(snapshot)[EXTRA_ARGS]
        copy = Edit({place: set_variable(snapshot.text(place) or "", EXTRA_ARGS, arguments, place, literal=True)})
        edit = make(copy.applied_to(snapshot))
        return copy + edit if place in edit.texts or "--config-dir" in arguments else edit

    def _edit_of_files(self, snapshot: Snapshot, patch: Settings) -> Edit:
        main_file = last_value(self.flags(snapshot), "config")
        if self.choices.edit_main_file:
            texts = super().preferred_edit(snapshot, patch).texts
        elif main_file and self.version(snapshot).at_least(1, 30):
            texts = self._in_our_drop_in(snapshot, patch)
        else:
            texts = self.patched(snapshot, patch, None, self.variable_for_flags(snapshot))

        if main_file and texts.get(main_file) not in (None, snapshot.text(main_file)):
            undone = UPDATE_OWNER.finding(f"`kubeadm upgrade` will write {main_file} anew, undoing our edit.", _REMEDY)
            return Edit(texts, findings=(undone,))
        return Edit(texts)

    def _in_our_drop_in(self, snapshot: Snapshot, patch: Settings) -> dict[str, str]:
        variable = self.variable_for_flags(snapshot) or EXTRA_ARGS
        in_use = last_value(self.flags(snapshot), "config-dir")
        directory = in_use or _unused_directory(snapshot)
        is_after_sizing = in_use and sizing.is_sized(snapshot, self.unit)
        drop_in = posixpath.join(directory, _DROP_IN_AFTER_SIZING if is_after_sizing else DROP_IN)
        if not in_use and snapshot.text(drop_in) is not None:
            snapshot = snapshot.with_files({drop_in: None})  # a leftover that no kubelet reads
        texts = self.patched(snapshot, patch, drop_in, variable)
        if drop_in in texts and not in_use:
            if (self.inputs(snapshot).config or {}).get(_LOST_WHEN_EMPTY) == []:
                texts[drop_in] = edit_document(texts[drop_in], drop_in, {(_LOST_WHEN_EMPTY,): []})
            edited = snapshot.with_files(texts)
            arguments = f"{self.environment(edited).get(variable, '')} --config-dir={directory}".strip()
            texts.update(set_service_variable(service_files(edited, self.unit), variable, arguments))
        return texts

    def unread_files(self, snapshot: Snapshot) -> Sequence[str]:
        read = [posixpath.normpath(path) for path, __ in self.inputs(snapshot).drop_ins]
        if any(posixpath.basename(path) in (DROP_IN, _DROP_IN_AFTER_SIZING) for path in read):
            return []
        ours = (posixpath.join(directory, DROP_IN) for directory in _DROP_IN_DIRECTORIES)
        return [path for path in ours if snapshot.text(path) is not None]

    def from_platform(self, snapshot: Snapshot, api: ApiReader) -> tuple[Snapshot, str, str] | None:
        main_file = last_value(self.flags(snapshot), "config")
        for name in ("kubelet-config", f"kubelet-config-1.{self.version(snapshot).minor}"):
            text = (api.find(f"{_CONFIG_MAPS}/{name}") or {}).get("data", {}).get("kubelet")
            if main_file and text:
                return snapshot.with_files({main_file: text}), "`kubeadm upgrade`", _REMEDY
        return None


def _unused_directory(snapshot: Snapshot) -> str:
    usual, own = _DROP_IN_DIRECTORIES
    foreign = [path for path in snapshot.directory(usual) or () if path.endswith(".conf") and DROP_IN not in path]
    return own if foreign else usual
