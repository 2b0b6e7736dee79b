"""Planning the least that brings back a kubelet that is down."""

from __future__ import annotations

from dataclasses import replace

from .._common.errors import CpuManagerError, Refused
from .._common.findings import Code, errors_in
from .._kubelet.log_lines import state_file_blamed
from .._node.reading import STATE_FILES, Reading
from .diagnosis import down_finding
from .drift import undone_change
from .plan import Change, Wanted, plan_change

FOREIGN_STATE = Code(
    "foreign_state_file", "error", "The kubelet's error is about a state file that is not ours to move."
)
SETTINGS_LEFT = Code(
    "settings_not_applied", "info", "`repair` drains nothing, so it leaves the inventory's settings to `rollout`."
)

_NOTHING = Wanted()


def plan_repair(reading: Reading, wanted: Wanted, forced: Wanted = _NOTHING) -> Change:
    """`forced` is the part of `wanted` that extra variables give. Nothing is drained, so the rest is a last resort."""
    error = reading.own_error
    if forced.sizing.profile:
        forced = replace(wanted, host=forced.host)  # the inventory's settings outrank a profile, wherever it is given
    is_fatal = plan_change(reading, replace(_NOTHING, urgent=True)).after.verdict.starts is False
    if is_fatal:  # isolation that only the inventory asks for can wait for a rollout, and must not hold a repair up
        waiting = {each.name for each in reading.host_settings if each.isolates} - forced.host.keys()
        needed = replace(wanted, host={name: value for name, value in wanted.host.items() if name not in waiting})
    change = plan_change(reading, replace(needed if is_fatal else forced, urgent=True))
    notes = undone_change(change.after, wanted.settings) if not change.writes else []
    if not is_fatal and _is_more_wanted(change.after, wanted, forced):
        message = "The present configuration can start, so the inventory's settings were not applied."
        notes.append(SETTINGS_LEFT.finding(message, "Run `rollout` once the kubelet is up, or pass them with -e."))
    if change.switches:
        reading.flavor.require_local_change(reading.snapshot)
    if change.after.verdict.starts is False:
        remedy = "The configuration is at fault, so a reset cannot help. Run `repair` again with corrected settings."
        if not is_fatal:
            remedy = "The settings given with -e would stop the kubelet. Complete them there, or leave them out."
        raise Refused([down_finding(error, remedy), *errors_in(change.after.verdict.findings), *notes])

    blamed = state_file_blamed(error)
    if blamed and blamed not in STATE_FILES:
        foreign = FOREIGN_STATE.finding(
            f"The kubelet refuses {reading.state_path(blamed)}, which records what running pods were given.",
            "Drain the node, then decide by hand whether to remove that file.",
        )
        raise Refused([down_finding(error, "No file was removed."), foreign])
    same_configuration = not change.writes and not change.switches
    overlooked = same_configuration and blamed not in change.resets
    if blamed and overlooked and reading.snapshot.text(reading.state_path(blamed)) is not None:
        # The kubelet's own word outranks our model.
        change = replace(change, resets=(*change.resets, blamed), after=change.after.without_state((blamed,)))
    if not change.alters_node and not reading.snapshot.journal["interrupted"]:
        remedy = "Neither its CPU manager settings nor its state explain that. Start it, and read its log."
        raise Refused([down_finding(error, remedy), *notes])
    was_down = replace(down_finding(error, "None needed once the node is repaired."), severity="warning")
    return replace(change, findings=(was_down, *notes, *change.findings), running_differs=True)


def _is_more_wanted(repaired: Reading, wanted: Wanted, forced: Wanted) -> bool:
    if wanted == forced:
        return False
    try:
        rest = plan_change(repaired, wanted)
    except CpuManagerError:
        return True
    return bool(rest.writes or rest.switches)
