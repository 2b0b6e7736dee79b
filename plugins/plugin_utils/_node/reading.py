"""A node understood: what its kubelet runs with, what it would start with, and whether it would."""

from __future__ import annotations

import posixpath
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from .._common.errors import CpuManagerError
from .._common.findings import Finding
from .._formats.documents import load_map
from .._kubelet.checkpoint import CpuState, read_cpu_state
from .._kubelet.effective import Effective, KubeletInputs, resolve
from .._kubelet.flags import FLAG_OF_FIELD, last_value
from .._kubelet.log_lines import fatal_line, state_file_blamed
from .._kubelet.memory_checkpoint import read_memory_state
from .._kubelet.reservation import allocatable_millicores
from .._kubelet.settings import FIELDS, Settings, same_value
from .._kubelet.topology import Topology
from .._kubelet.verdict import Verdict, predict_start
from .._kubelet.version import Version
from .flavor import Edit, Flavor
from .host_setting import HostSetting
from .protocol import Process
from .running_kubelet import with_running_kubelet
from .snapshot import Snapshot
from .start_evidence import compare_with_start

CPU_STATE = "cpu_manager_state"
MEMORY_STATE = "memory_manager_state"
STATE_FILES = (CPU_STATE, MEMORY_STATE)
_FREE_OF_STATE = ("inputs", "effective", "topology", "root_directory")

# The kubelet logs this once its CPU and memory managers have started.
_PAST_THE_START = "Starting Kubelet Plugin Manager"


@dataclass(frozen=True)
class Running:
    """The process's settings. Only those in `known` are sure; the others are what its files say now."""

    settings: Settings
    known: frozenset[str]
    changed_files: tuple[str, ...] = ()  # they differ from what the process read
    unverified_files: tuple[str, ...] = ()  # nothing on the node tells whether they do


@dataclass(frozen=True)
class Reading:
    flavor: Flavor
    snapshot: Snapshot
    what_if_version: Version | None = None
    host_settings: tuple[HostSetting, ...] = ()

    @cached_property
    def inputs(self) -> KubeletInputs:
        inputs = self.flavor.inputs(self.snapshot)
        if self.what_if_version is None or self.what_if_version == inputs.version:
            return with_running_kubelet(inputs, self.flavor, self.snapshot)
        return replace(inputs, version=self.what_if_version)

    @cached_property
    def effective(self) -> Effective:
        return resolve(self.inputs)

    @property
    def settings(self) -> Settings:
        """At the next start."""
        return self.effective.settings

    @cached_property
    def topology(self) -> Topology:
        return self.snapshot.machine.topology

    @cached_property
    def root_directory(self) -> str:
        return self.flavor.root_directory(self.snapshot)

    @cached_property
    def verdict(self) -> Verdict:
        """On the next start."""
        return self.verdict_for(self.inputs)

    @property
    def allocatable_millicores(self) -> int | None:
        try:
            return allocatable_millicores(self.settings, self.topology)
        except CpuManagerError:
            return None  # the verdict says what is wrong with the reservation

    @property
    def node_name(self) -> str:
        """As the kubelet works it out, unless a cloud provider does that for it."""
        return (last_value(self.inputs.flags, "hostname-override") or self.snapshot.raw["hostname"]).strip().lower()

    @property
    def process(self) -> Process | None:
        return self.flavor.process(self.snapshot)

    @cached_property
    def running(self) -> Running | None:
        """None if no kubelet runs, or if what it started with cannot be read any more."""
        flags = self.flavor.running_flags(self.snapshot)
        if self.process is None or flags is None:
            return None
        snapshot = self.snapshot.tracked()
        try:
            inputs = self.flavor.inputs(snapshot, flags)
        except CpuManagerError:
            return None
        documents = [inputs.config_path, *(path for path, __ in inputs.drop_ins)]
        flag_files = self.flavor.flag_files(self.snapshot)
        files = compare_with_start(
            self.snapshot, self.process, [*flag_files, *(path for path in documents if path in snapshot.used)]
        )
        effective = resolve(inputs)
        if not files.changed and not files.unverified:
            return Running(effective.settings, frozenset(FIELDS))
        # A map flag replaces the files' map, but gates are merged.
        by_flag = {name for name, source in effective.sources.items() if source == "flag" and name != "featureGates"}
        known = set() if flag_files else by_flag
        policies = {name: policy for name, policy in self._policies_in_state(effective).items() if name not in known}
        other = {
            name: policy
            for name, policy in policies.items()
            if not same_value(name, policy, effective.settings.get(name))
        }
        return Running({**effective.settings, **other}, frozenset({*known, *policies}), files.changed, files.unverified)

    def _policies_in_state(self, effective: Effective) -> Settings:
        """A kubelet that runs has accepted its state files, or written them."""
        policies = {}
        if self.cpu_state and effective.gate("CPUManager"):
            policies["cpuManagerPolicy"] = self.cpu_state.policy
        text = self.snapshot.text(self.state_path(MEMORY_STATE))
        if text and effective.gate("MemoryManager"):
            with suppress(CpuManagerError):  # the verdict says what is wrong with it
                policies["memoryManagerPolicy"] = read_memory_state(text).policy
        return policies

    @property
    def is_down(self) -> bool:
        """Not running, or only between two crashes."""
        if self.process is None:
            return True
        young = self.snapshot.raw["now"] - self.process["started"] < self.flavor.starting_seconds
        # The model does not know the other managers' files, so there the kubelet's word must do.
        doomed = self.verdict.starts is False or state_file_blamed(self.own_error) not in (None, *STATE_FILES)
        return young and doomed and self.own_error is not None and not self._started_cleanly

    @property
    def _started_cleanly(self) -> bool:
        return self.process is not None and self.snapshot.raw["socket_made"] >= self.process["started"]

    @property
    def own_error(self) -> str | None:
        """The last fatal line in the kubelet's log, unless a kubelet has got through its start since."""
        return fatal_line(self.flavor.log(self.snapshot).rpartition(_PAST_THE_START)[2])

    @property
    def cpu_state(self) -> CpuState | None:
        text = self.snapshot.text(self.state_path(CPU_STATE))
        try:
            return read_cpu_state(text) if text else None
        except CpuManagerError:
            return None  # the verdict says what is wrong with it

    @property
    def static_pods(self) -> list[str]:
        """The `metadata.name` of each manifest that the kubelet reads."""
        documents = [self.inputs.config, *(document for __, document in self.inputs.drop_ins)]
        paths = [document["staticPodPath"] for document in documents if document and "staticPodPath" in document]
        directory = last_value(self.inputs.flags, "pod-manifest-path") or (paths[-1] if paths else None)
        manifests = self.snapshot.raw["manifests"].get(posixpath.normpath(str(directory)), {})
        return [name for path, text in manifests.items() if (name := _pod_name(text, path))]

    def source_of(self, name: str) -> str:
        """The file that decides a setting at the next start, or "flag" and the file that holds it."""
        source = self.effective.sources.get(name, "default")
        origin = self.flavor.origin_of_flag(self.snapshot, FLAG_OF_FIELD[name]) if source == "flag" else None
        return f"flag in {origin}" if origin else source

    def state_path(self, name: str) -> str:
        return posixpath.join(self.root_directory, name)

    def verdict_for(self, inputs: KubeletInputs) -> Verdict:
        cpu_state, memory_state = (
            None if self.flavor.removes_at_start(self.snapshot, path) else self.snapshot.text(path)
            for path in map(self.state_path, STATE_FILES)
        )
        return predict_start(inputs, self.snapshot.machine, cpu_state, memory_state, self.root_directory)

    def on(self, snapshot: Snapshot) -> Reading:
        return replace(self, snapshot=snapshot)

    def edited(self, edit: Edit) -> Reading:
        return self.on(edit.applied_to(self.snapshot)) if edit.texts or edit.overrides else self

    def with_host_rebooted(self) -> Reading:
        """With the machine's settings as a boot leaves them."""
        snapshot = self.snapshot
        for setting in self.host_settings:
            snapshot = setting.after_reboot(snapshot)
        return self.on(snapshot)

    def host_findings(self) -> list[Finding]:
        found = (each for one in self.host_settings for each in (*one.findings(self), *one.leftovers(self.snapshot)))
        return list(dict.fromkeys(found))

    def without_state(self, names: tuple[str, ...] = STATE_FILES) -> Reading:
        if not names:
            return self
        other = self.on(self.snapshot.with_files({self.state_path(name): None for name in names}))
        # What has been worked out without a look at the state still holds.
        vars(other).update((key, vars(self)[key]) for key in _FREE_OF_STATE if key in vars(self))
        return other

    def source_hashes(self) -> dict[str, str | None]:
        """Of every file that decides the next start, state apart."""
        snapshot = self.snapshot.tracked()
        self.flavor.inputs(snapshot)
        return {path: snapshot.sha256(path) for path in snapshot.used}


def _pod_name(text: str, path: str) -> str | None:
    """None for a file that the kubelet cannot read as a pod either."""
    try:
        manifest = load_map(text, path)
    except CpuManagerError:
        return None
    metadata = manifest.get("metadata")
    return metadata.get("name") if manifest.get("kind") == "Pod" and isinstance(metadata, dict) else None
