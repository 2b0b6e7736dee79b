"""From a node and what is wanted of it to the exact writes, in a safe order, and the proof that it will start."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from .._common.errors import CpuManagerError, Refused
from .._common.findings import Code, Finding, errors_in
from .._kubelet.cpuset import format_cpuset
from .._kubelet.no_effect import no_effect_findings
from .._kubelet.settings import FIELDS, Settings, merge_settings, needed_changes, same_value
from .._kubelet.sizing import Sizing, size
from .._node.flavor import OVERRIDDEN, Edit
from .._node.protocol import Switch
from .._node.reading import STATE_FILES, Reading
from .host_load import load_findings

STATE_RESET = Code("state_reset", "info", "The state file would stop the kubelet, so it is moved to a backup.")
CANNOT_TELL = Code("start_unknown", "error", "We cannot tell whether the kubelet would start.")
PLAN_OUTDATED = Code("plan_outdated", "error", "A node's configuration changed between the plan and its turn.")
NO_SAFE_ORDER = Code(
    "no_safe_order", "error", "A crash between two of the writes would leave a kubelet that cannot start."
)

_MOST_FILES_TO_PERMUTE = 6

Write = tuple[str, str | None]


@dataclass(frozen=True)
class Wanted:
    settings: Settings = field(default_factory=dict)
    reserved_cores: int | None = None
    host: Mapping[str, Any] = field(default_factory=dict)  # by the name of a HostSetting
    sizing: Sizing = field(default_factory=Sizing)
    urgent: bool = False  # the kubelet is down, so a host setting that cannot follow the change is left behind

    @property
    def per_node(self) -> dict[str, Any]:
        """What is worked out for each node, by the name of its variable."""
        return {**({"reserved_cores": self.reserved_cores} if self.reserved_cores else {}), **self.sizing.given}

    def __bool__(self) -> bool:
        return bool(self.settings or self.per_node or self.host)


@dataclass(frozen=True)
class Change:
    """`after` is the node once the change is made, with the state that its kubelet then finds."""

    before: Reading
    after: Reading
    requested: Settings = field(default_factory=dict)
    writes: tuple[Write, ...] = field(default=(), repr=False)
    edit: Edit = field(default_factory=Edit)
    resets: tuple[str, ...] = ()
    restores: Mapping[str, str] = field(default_factory=dict, repr=False)  # state files to put back, by name
    findings: tuple[Finding, ...] = ()
    running_differs: bool = False

    @property
    def switches(self) -> tuple[Switch, ...]:
        return self.edit.switches

    @property
    def replaces_container(self) -> bool:
        return any(switch["kind"] == "container" for switch in self.switches)

    @property
    def alters_node(self) -> bool:
        return bool(self.writes or self.switches or self.resets)

    @property
    def restart_required(self) -> bool:
        return self.alters_node or self.running_differs or bool(self.before.snapshot.journal["interrupted"])

    @property
    def running_unknown(self) -> bool:
        """Nothing speaks for a restart, but only /configz could prove that the process runs with what is asked."""
        running = self.before.running
        return not self.restart_required and running is not None and not running.known.issuperset(self.requested)

    @property
    def paths(self) -> list[str]:
        return [path for path, __ in self.writes]


def plan_change(before: Reading, wanted: Wanted) -> Change:
    """Does not refuse a fatal result, so that it can be shown; `require_start` does."""
    if unknown := wanted.host.keys() - {setting.name for setting in before.host_settings}:
        raise ValueError(f"The node was not read for the host settings {sorted(unknown)}.")
    hardware = _with_host_settings(before, Edit(), wanted, changes_cpus=True)
    requested = dict(wanted.settings)
    if "cpuManagerPolicy" in requested and same_value("cpuManagerPolicy", requested["cpuManagerPolicy"], "none"):
        requested.pop("cpuManagerPolicyOptions", None)  # they would be fatal; `needed_changes` removes any
    if wanted.reserved_cores:
        topology = before.edited(hardware).topology
        requested["reservedSystemCPUs"] = format_cpuset(topology.first_cores(wanted.reserved_cores))
    if wanted.sizing:
        node = before.edited(hardware)
        requested, reasons = size(wanted.sizing, requested, node.effective, node.snapshot.machine)
        hardware += Edit(findings=tuple(reasons))  # in the edit, they outlast a platform's planning it again

    needed = needed_changes(before.settings, requested)
    if not needed:
        return change_from(before, _with_host_settings(before, hardware, wanted, changes_cpus=False), requested)

    # All that was asked for is written, also what a layer that the platform may replace says already.
    patch = {name: value for name, value in requested.items() if value is not None}
    patch.update({name: None for name, value in needed.items() if value is None})
    refusals = []
    for edit in before.flavor.edits(before.snapshot, patch):
        try:
            whole = _with_host_settings(before, edit + hardware, wanted, changes_cpus=False)
            change = change_from(before, whole, requested)
            _require_exactly(change, merge_settings(before.settings, patch))
        except CpuManagerError as refusal:
            refusals.append(refusal)
        else:
            return change
    raise refusals[0]


def change_from(before: Reading, edit: Edit, requested: Settings) -> Change:
    texts = {path: text for path, text in edit.texts.items() if before.snapshot.text(path) != text}
    after = before.on(before.snapshot.with_files(texts).assuming(edit.overrides))
    findings = list(edit.findings)
    resets = after.verdict.resets
    if resets and after.without_state(resets).verdict.starts is False:
        resets = ()  # it would not help
    if resets:
        reasons = " ".join(finding.message for finding in errors_in(after.verdict.findings))
        findings.append(STATE_RESET.finding(reasons, "None needed: the file is moved aside, with a backup."))

    writes: Sequence[Write] | None = list(texts.items())
    if after.without_state(resets).verdict.starts is not False:
        writes = _safe_order(before.without_state(resets), texts)
        if writes is None:  # the state may be what an instant in between would refuse
            resets = tuple(name for name in STATE_FILES if before.snapshot.text(before.state_path(name)) is not None)
            writes = _safe_order(before.without_state(), texts)
    if writes is None:
        raise CpuManagerError(
            f"In every order of writing {', '.join(texts)}, there is an instant at which the kubelet could not start.",
            "Make the change in two runs: the reservation first, then the policy and its options.",
            NO_SAFE_ORDER,
        )
    after = after.without_state(resets)
    kept = [each for each in before.host_settings if each.name not in edit.overrides.get("switched", ())]
    return Change(
        before,
        after,
        requested,
        tuple(writes),
        edit,
        tuple(resets),
        findings=(
            *findings,
            *after.verdict.findings,
            *no_effect_findings(after.effective, requested),
            *load_findings(after),
            *(each for setting in kept for each in setting.leftovers(before.snapshot)),
        ),
        running_differs=_running_differs(before, requested),
    )


def with_fresh_state(change: Change, now: Reading) -> Change:
    """The same writes, with the state judged again: a drain rewrites it."""
    if now.source_hashes() != change.before.source_hashes():
        raise CpuManagerError(
            "The kubelet's configuration changed after the plan was made. Nothing was changed.",
            "Find out what edits it, then run again for a new plan.",
            PLAN_OUTDATED,
        )
    if change.restores:
        return replace(change, before=now)
    return replace(change_from(now, change.edit, change.requested), running_differs=True)


def require_start(change: Change, allow_unknown: bool = False) -> Change:
    verdict = change.after.verdict
    if verdict.starts is False:
        raise Refused(errors_in(verdict.findings))
    if verdict.starts is None:
        reasons = " ".join(finding.message for finding in verdict.findings if finding.severity != "info")
        unknown = CANNOT_TELL.finding(
            f"We cannot tell whether the kubelet would start. {reasons}",
            "Try one node with cpu_manager_allow_unknown=true (the modules' `allow_unknown`); a failure rolls back.",
        )
        if not allow_unknown:
            raise Refused([unknown])
        return replace(change, findings=(*change.findings, replace(unknown, severity="warning")))
    return change


def _with_host_settings(before: Reading, edit: Edit, wanted: Wanted, changes_cpus: bool) -> Edit:
    """Each setting sees the node as the edits before its own leave it."""
    node = before.edited(edit)
    for setting in (each for each in before.host_settings if each.changes_cpus == changes_cpus):
        try:
            own = setting.edit(node, wanted.host.get(setting.name))
        except CpuManagerError as error:
            if not wanted.urgent or setting.name in wanted.host:
                raise
            own = Edit(findings=tuple(replace(each, severity="warning") for each in error.findings()))
        edit, node = edit + own, node.edited(own)
    return edit


def _require_exactly(change: Change, target: Settings) -> None:
    reached = change.after.settings
    for name in FIELDS:
        if not same_value(name, reached.get(name), target.get(name)):
            source = change.after.effective.sources.get(name, "the default")
            raise CpuManagerError(
                f"After our edit, {name} would be {reached.get(name)!r} (from {source}), not {target.get(name)!r}.",
                "Remove the setting there, and run again.",
                OVERRIDDEN,
            )


def _safe_order(start: Reading, texts: Mapping[str, str | None]) -> Sequence[Write] | None:
    """An order in which the node could boot after each write. A node that cannot boot now has nothing to lose."""
    harmless = {path for setting in start.host_settings if setting.isolates for path in setting.probe.files}
    writes = [write for write in texts.items() if write[0] not in harmless]
    if len(writes) < 2 or not _boots(start, {}):
        return list(texts.items())
    for order in itertools.permutations(writes) if len(writes) <= _MOST_FILES_TO_PERMUTE else [tuple(writes)]:
        if all(_boots(start, dict(order[:count])) for count in range(1, len(order))):
            return [*order, *(write for write in texts.items() if write[0] in harmless)]
    return None


def _boots(start: Reading, written: Mapping[str, str | None]) -> bool:
    try:
        return start.edited(Edit(written)).with_host_rebooted().verdict.starts is not False
    except CpuManagerError:
        return False


def _running_differs(before: Reading, requested: Settings) -> bool:
    """False also where the node alone cannot tell; see `Change.running_unknown`."""
    running = before.running
    return running is None or bool(running.changed_files or needed_changes(running.settings, requested))
