"""What the three parts of `cpu_manager_isolate` share: each keeps something of the host on the reserved CPUs."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, get_args

from .._common.booleans import parse_boolean
from .._common.errors import CpuManagerError
from .._common.findings import Code, Finding
from .._common.wording import shown
from .._kubelet.cpuset import format_cpuset, parse_cpuset
from .._node.flavor import Edit
from .._node.host_setting import HostSetting
from .._node.isolation import listed_cpus
from .._node.protocol import ConfinementSwitch, IsolatedPart
from .._node.reading import Reading
from .._node.snapshot import Probe, Snapshot
from ._advice import advice_on_isolating, kernel_argument_findings
from ._owners import require_no_other_owner

NEEDS_RESERVED_CPUS = Code("isolation_needs_reserved_cpus", "error", "Isolation needs a list in reservedSystemCPUs.")
NOT_POSSIBLE = Code("isolation_not_possible", "error", "This machine cannot keep a part of the host on some CPUs.")
DRIFT = Code("isolation_drift", "warning", "The host is no longer kept on the reserved CPUs as our files say.")

UNITS = "/etc/systemd/system"
PARTS = get_args(IsolatedPart)
_HEADER = "# Written by nodeops.cpu_manager, to keep the host on CPUs {}.\n"
_NAMED_CPUS = re.compile(r"^# Written by nodeops\.cpu_manager, .* CPUs (\d{1,4}(?:[-,]\d{1,4})*)\.\r?$", re.MULTILINE)


def probe_of(*files: str) -> Probe:
    return Probe(files=files, kernel_values=("/proc/cmdline",), isolation_if=files)


def mask_of(cpus: Iterable[int]) -> str:
    """As the kernel and irqbalance read it: hexadecimal, in groups of 32 CPUs."""
    bits = sum(1 << cpu for cpu in cpus)
    return ",".join(f"{bits >> shift & 0xFFFFFFFF:08x}" for shift in reversed(range(0, bits.bit_length(), 32)))


class Confinement(HostSetting):
    """Our files on the node say to which CPUs it is confined. The switch makes the running machine follow them."""

    variable = "isolate"
    doc = (
        "Keep the host on the reserved CPUs: true, or some of services, interrupts and workqueues. "
        "false undoes it, and unset leaves a node as it is."
    )
    added = "0.2.0"
    isolates = True
    part: ClassVar[IsolatedPart]
    lever: ClassVar[str]  # where the running kernel keeps it
    optional_files: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def texts(self, node: Reading, cpus: frozenset[int]) -> dict[str, str]:
        """The files of the probe, in an order that a boot can use any beginning of."""

    @abstractmethod
    def obstacle(self, node: Reading) -> str | None:
        """Why it cannot be done on this machine."""

    @abstractmethod
    def strays(self, snapshot: Snapshot, others: frozenset[int]) -> Iterator[str]:
        """What may use these CPUs, although it should not."""

    def parse(self, typed: Any) -> bool:
        words = map(str, typed) if isinstance(typed, list) else [str(typed)]
        names = {name for word in words for name in re.findall(r"[^\s,\[\]'\"]+", word.lower())}
        if names and names.issubset(PARTS):
            return self.part in names
        try:
            return parse_boolean(typed)
        except CpuManagerError:
            remedy = f"Use true, false, or some of {', '.join(PARTS)}."
            raise CpuManagerError(f"{shown(typed)} is not allowed.", remedy) from None

    def edit(self, node: Reading, wanted: bool | None) -> Edit:
        snapshot, declared = node.snapshot, self.declared(node.snapshot)
        removals = {path: None for path in reversed(self.probe.files) if snapshot.text(path) is not None}
        if wanted is False and removals:
            return Edit(removals) + self._switch(snapshot, "")
        if not (wanted or declared):
            return self.switch(snapshot, self.lever, "")
        reserved = listed_cpus(node)
        if wanted is None and declared == reserved and not self._was_cut_off(snapshot):
            return Edit()
        if reserved and not reserved <= node.topology.online:
            return Edit()  # the kubelet would not start, which is the error to show
        self._require_possible(node, reserved)

        cpus = format_cpuset(reserved)
        written = {path: _HEADER.format(cpus) + text for path, text in self.texts(node, reserved).items()}
        texts = {**written, **{path: None for path in removals if path not in written}}
        edit = Edit(texts, findings=tuple(advice_on_isolating(node)))
        is_done = all(snapshot.text(path) == text for path, text in texts.items()) and not self.departures(snapshot)
        return edit + (self.switch(snapshot, self.lever, cpus) if is_done else self._switch(snapshot, cpus))

    def switch(self, snapshot: Snapshot, path: str, value: str) -> Edit:
        is_so = self.declared(snapshot) == parse_cpuset(value) and not self._was_cut_off(snapshot)
        return Edit() if is_so else self._switch(snapshot, value)

    def after_reboot(self, snapshot: Snapshot) -> Snapshot:
        return snapshot  # the kubelet starts whatever becomes of it

    def describe(self, snapshot: Snapshot) -> str:
        if not (declared := self.declared(snapshot)):
            return "any CPU"
        return f"CPUs {format_cpuset(declared)}{', not in effect' if self.departures(snapshot) else ''}"

    def declared(self, snapshot: Snapshot) -> frozenset[int]:
        """Empty if it is not confined by us."""
        matches = (_NAMED_CPUS.search(snapshot.text(path) or "") for path in self.probe.files)
        try:
            return next((parse_cpuset(match[1]) for match in matches if match), frozenset())
        except CpuManagerError:
            return frozenset()  # edited by hand, so it is written anew

    def departures(self, snapshot: Snapshot) -> list[str]:
        declared, online = self.declared(snapshot), snapshot.machine.topology.online
        if not declared or self.name in snapshot.raw.get("switched", ()):
            return []
        found = [f"the machine no longer has CPUs {format_cpuset(declared - online)}"] if declared - online else []
        needed = [path for path in self.probe.files if path not in self.optional_files]
        found += [f"{path} is gone" for path in needed if snapshot.text(path) is None]
        return [*found, *self.strays(snapshot, online - declared)]

    def findings(self, node: Reading) -> list[Finding]:
        declared, reserved = self.declared(node.snapshot), listed_cpus(node)
        reasons = self.departures(node.snapshot)
        if declared and declared != reserved:
            reasons.insert(
                0, f"the kubelet now reserves {f'CPUs {format_cpuset(reserved)}' if reserved else 'no list'}"
            )
        if not reasons:
            return list(kernel_argument_findings(node))
        drift = DRIFT.finding(
            f"The {self.part} are to stay on CPUs {format_cpuset(declared)}, but {'; '.join(reasons)}.",
            "Run the `rollout` playbook with cpu_manager_isolate, and with reserved CPUs that the machine has.",
        )
        return [drift, *kernel_argument_findings(node)]

    def _require_possible(self, node: Reading, reserved: frozenset[int]) -> None:
        if not reserved or reserved == node.topology.online:
            raise CpuManagerError(
                "The host is kept on the CPUs of reservedSystemCPUs, and this node would "
                + ("have no others." if reserved else "have no such list."),
                "In a playbook, set cpu_manager_reserved_cpus or cpu_manager_profile; or cpu_manager_isolate=false.",
                NEEDS_RESERVED_CPUS,
            )
        seen = node.snapshot.isolation
        require_no_other_owner(self.part, seen, reserved, node.topology.online)
        if seen["container"]:
            reason: str | None = f"the node is a container ({seen['container']}), whose kernel is not its own"
        else:
            reason = self.obstacle(node) if seen["has_systemd"] else "the node does not run systemd"
        if reason:
            others = ",".join(part for part in PARTS if part != self.part)
            raise CpuManagerError(
                f"The {self.part} cannot be kept on the reserved CPUs: {reason}.",
                f"Change that, or leave them out: in a playbook, cpu_manager_isolate={others}.",
                NOT_POSSIBLE,
            )

    def _switch(self, snapshot: Snapshot, cpus: str) -> Edit:
        before = format_cpuset(self.declared(snapshot))
        switch = ConfinementSwitch(
            kind="confinement", setting=self.name, part=self.part, path=self.lever, before=before, after=cpus
        )
        return Edit(switches=(switch,), overrides={"switched": [*snapshot.raw.get("switched", ()), self.name]})

    def _was_cut_off(self, snapshot: Snapshot) -> bool:
        """The running machine may then be confined otherwise than the files say."""
        journal = snapshot.journal
        records = (each for each in journal.get("this_boot", ()) if each["id"] in journal["interrupted"])
        return any(switch.get("setting") == self.name for each in records for switch in each.get("switches", ()))
