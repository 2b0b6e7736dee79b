"""What `reboot` is asked to do, and the mark on a Node which says that it has been done there."""

from __future__ import annotations

import hashlib
import json

from .._cluster.client import Json
from .._cluster.objects import annotations_of
from .._common.findings import Code
from .._fleet.host import Host
from .._fleet.variables import Variables
from .task_files import path_of, read_task_file

BAD_TASKS = Code("reboot_tasks_invalid", "error", "cpu_manager_reboot_tasks does not name a readable list of tasks.")
REBOOTED_ALREADY = Code("rebooted_already", "info", "An unfinished run with the same request has rebooted the node.")

ANNOTATION = "cpu-manager.nodeops/rebooted"
VERSION = 1


def tasks_path(variables: Variables) -> str:
    return path_of(variables, "reboot_tasks")


def read_tasks(variables: Variables) -> bytes:
    return read_task_file(variables, "reboot_tasks", BAD_TASKS)


def mark_of(variables: Variables, boot_id: str) -> str:
    """Differs for other settings, other tasks, and any later boot."""
    wanted = variables.wanted
    # Marks that are stored on Nodes were made with the key `smt`, given or not.
    asked = {"settings": wanted.settings, "reserved_cores": wanted.reserved_cores, "smt": None, **wanted.host}
    asked.update(wanted.sizing.given)  # only if given, so that those marks still match
    settings = json.dumps(asked, sort_keys=True).encode()
    return f"{VERSION}/{boot_id}/{hashlib.sha256(settings + read_tasks(variables)).hexdigest()[:16]}"


def is_reboot_due(host: Host, node: Json) -> bool:
    """A node that is passed over gets a finding which says so."""
    change = host.planned
    marked = annotations_of(node).get(ANNOTATION) == mark_of(host.variables, change.before.snapshot.raw["boot_id"])
    if not marked or change.writes or change.switches:
        return True
    host.findings = [
        REBOOTED_ALREADY.finding(
            "An unfinished run with the same settings and tasks has rebooted this node, so it is not rebooted again.",
            f"To start over, run `kubectl annotate nodes --all {ANNOTATION}-`.",
        )
    ]
    return False
