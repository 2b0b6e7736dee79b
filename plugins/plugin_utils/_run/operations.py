"""What each playbook is. To add one, add a record to `PLAYBOOKS` and write its YAML."""

from __future__ import annotations

from .._fleet.run import Operation
from . import explaining, studies
from .targets import speak_for_target

_PLAYBOOKS = (
    Operation("audit", studies.for_audit, read_only=True, needs_api=False, drains=False, locks=False),
    Operation("rollout", studies.for_change, needs_settings=True),
    Operation(
        "repair",
        studies.for_repair,
        needs_api=False,
        drains=False,
        locks=False,
        needs_ssh=True,
        journal_purpose="repair",
        status_after_change="repaired",
    ),
    Operation("rollback", studies.for_rollback, undoes=True, journal_purpose="rollback"),
    Operation("reboot", studies.for_reboot, reboots=True, needs_ssh=True),
    Operation(
        "explain", explaining.study, check_request=explaining.check_request, read_only=True, drains=False, locks=False
    ),
    Operation("stop", studies.for_audit, check_request=speak_for_target, drains=False, locks=False),
)
PLAYBOOKS = {operation.name: operation for operation in _PLAYBOOKS}

# The roles in someone else's play. No last task of ours would release a lock, and the play may drain by itself.
OUTSIDE_PLAYBOOKS = Operation(
    "node", studies.for_change, is_playbook=False, needs_settings=True, drains=False, locks=False
)
