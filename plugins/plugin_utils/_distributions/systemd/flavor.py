"""A kubelet that a plain systemd unit starts. Its own files are the only source, so they are edited in place."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..._common.errors import CpuManagerError
from ..._formats import kubelet_config
from ..._formats.programs import is_in_container, is_in_snap, kubelet_index
from ..._formats.service_command import is_volatile, patch_command
from ..._formats.text import NOT_EDITABLE
from ..._kubelet.flags import FIELD_OF_FLAG, last_value, parse_flags
from ..._kubelet.settings import Settings
from ..._kubelet.version import Version
from ..._node.flavor import DEFAULT_ROOT_DIRECTORY, OWNED_ELSEWHERE, Choices, Edit, Flavor
from ..._node.snapshot import Probe, Snapshot
from .layers import spread
from .unit import UnitFlavor, full_unit_name, service_files, unit_of_process


@dataclass(frozen=True)
class Systemd(UnitFlavor):
    name = "systemd"
    rank = 99
    probe = Probe(units=("kubelet",), root_directories=(DEFAULT_ROOT_DIRECTORY,))

    @classmethod
    def detect(cls, snapshot: Snapshot, choices: Choices) -> Flavor | None:
        running = [unit_of_process(snapshot, process) for process in snapshot.kubelets]
        candidates = [full_unit_name(choices.unit)] if choices.unit else [*running, "kubelet.service"]
        unit = next((name for name in candidates if name and snapshot.unit_files(name)), None)
        flavor = cls(choices, unit) if unit else None
        return flavor if flavor and flavor.is_laid_out_so(snapshot) else None

    def is_laid_out_so(self, snapshot: Snapshot) -> bool:
        return True

    def flags(self, snapshot: Snapshot) -> Sequence[str]:
        flags = self.command(snapshot).argv[self._program_index(snapshot) + 1 :]
        return flags[1:] if flags[:1] == ["kubelet"] else flags  # hyperkube's subcommand

    def version(self, snapshot: Snapshot) -> Version:
        return self.version_of(snapshot, [self.command(snapshot).argv[self._program_index(snapshot)]])

    def edits(self, snapshot: Snapshot, patch: Settings) -> Iterator[Edit]:
        preferred = self.preferred_edit(snapshot, patch)
        if refusal := self._would_not_last(snapshot, preferred):
            raise refusal
        yield preferred
        # Where a flag and a file must change together, neither may start without the other; one file can.
        for variable in self._variables_with_settings(snapshot):
            edit = self.edit_of_flags(snapshot, patch, variable)
            if not self._would_not_last(snapshot, edit):
                yield edit

    def edit_of_flags(self, snapshot: Snapshot, patch: Settings, variable: str | None) -> Edit:
        return Edit(self.patched(snapshot, patch, None, variable))

    def refusal_to_write(self, snapshot: Snapshot, path: str) -> CpuManagerError | None:
        """For a file that something else writes anew at the next start or boot."""
        if not is_volatile(path):
            return None
        return CpuManagerError(
            f"The change would have to go to {path}, which is gone after a reboot.",
            f"Take these settings out of whatever makes that file, or have {self.unit} read a file under /etc instead.",
            OWNED_ELSEWHERE,
        )

    def _would_not_last(self, snapshot: Snapshot, edit: Edit) -> CpuManagerError | None:
        changed = (path for path, text in edit.texts.items() if text != snapshot.text(path))
        return next(filter(None, (self.refusal_to_write(snapshot, path) for path in changed)), None)

    def preferred_edit(self, snapshot: Snapshot, patch: Settings) -> Edit:
        main_file = last_value(self.flags(snapshot), "config")
        return Edit(self.patched(snapshot, patch, main_file, self.variable_for_flags(snapshot)))

    def variable_for_flags(self, snapshot: Snapshot) -> str | None:
        """Where a new flag goes; None for the end of ExecStart."""
        variables = self.command(snapshot).variables
        return variables[-1] if variables else None

    def patched(self, snapshot: Snapshot, patch: Settings, home: str | None, variable: str | None) -> dict[str, str]:
        layers = spread(self.inputs(snapshot), patch, home)
        texts = dict(patch_command(service_files(snapshot, self.unit), layers.flags, variable)) if layers.flags else {}
        for path, part in layers.documents.items():
            text = snapshot.text(path)
            texts[path] = kubelet_config.patch_text(text, path, part) if text else kubelet_config.new_drop_in(part)
        return texts

    def _variables_with_settings(self, snapshot: Snapshot) -> list[str | None]:
        command = self.command(snapshot)
        ours = [flag for flag in parse_flags(command.argv) if flag.name in FIELD_OF_FLAG]
        variables = [command.origins[flag.index].variable for flag in ours]
        return list(dict.fromkeys([self.variable_for_flags(snapshot), *variables]))

    def _program_index(self, snapshot: Snapshot) -> int:
        """Raises unless the unit shows the arguments of a kubelet whose paths are the host's."""
        argv = self.command(snapshot).argv
        index, process = kubelet_index(argv), self.process(snapshot)
        foreign = process.get("foreign_paths") if process else None
        if is_in_snap(argv):
            raise CpuManagerError(
                f"{self.unit} starts a snap, which makes the kubelet's arguments itself.",
                "Change them with `snap set`, or in what deploys the snap, such as its Juju charm. Drain the node"
                " first, and move cpu_manager_state away while the kubelet is stopped.",
                OWNED_ELSEWHERE,
            )
        if is_in_container(argv) or foreign:
            paths = f"{', '.join(foreign)} is not" if foreign else "its paths need not be"
            raise CpuManagerError(
                f"{self.unit} runs the kubelet in a container, where {paths} the host's.",
                "Edit the host's file that holds its settings with kubelet_args_file.",
                NOT_EDITABLE,
            )
        if index is None:
            raise CpuManagerError(
                f"{self.unit} starts {argv[0]}, so the kubelet's arguments cannot be read from the unit.",
                "Start the kubelet from the unit itself, or edit its configuration with kubelet_args_file.",
                NOT_EDITABLE,
            )
        return index
