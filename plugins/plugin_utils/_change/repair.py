"""Planning the least that brings back a kubelet that is down."""

from __future__ import annotations

from dataclasses import replace

from .._common.errors import Refused
from .._common.findings import Code, errors_in
from .._kubelet.log_lines import state_file_blamed
from .._node.reading import STATE_FILES, Reading
from .diagnosis import down_finding
from .plan import Change, Wanted, plan_change

FOREIGN_STATE = Code(
    "foreign_state_file", "error", "The kubelet's error is about a state file that is not ours to move."
)


def plan_repair(reading: Reading, wanted: Wanted) -> Change:
    error = reading.own_error
    change = plan_change(reading, wanted)
    if change.switches:
        reading.flavor.require_local_change(reading.snapshot)
    if change.after.verdict.starts is False:
        remedy = "The configuration is at fault, so a reset cannot help. Run `repair` again with corrected settings."
        raise Refused([down_finding(error, remedy), *errors_in(change.after.verdict.findings)])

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
        raise Refused([down_finding(error, remedy)])
    was_down = replace(down_finding(error, "None needed once the node is repaired."), severity="warning")
    return replace(change, findings=(was_down, *change.findings), running_differs=True)
