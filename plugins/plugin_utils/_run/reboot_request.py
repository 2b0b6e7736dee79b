"""What `reboot` is asked to do, and the mark on a Node which says that it has been done there."""

from __future__ import annotations

import hashlib
import json
import os
from pathlib import Path

import yaml

from .._cluster.client import Json
from .._cluster.objects import annotations_of
from .._common.errors import CpuManagerError
from .._common.findings import Code
from .._fleet.host import Host
from .._fleet.variables import Variables

BAD_TASKS = Code("reboot_tasks_invalid", "error", "cpu_manager_reboot_tasks does not name a readable list of tasks.")
REBOOTED_ALREADY = Code("rebooted_already", "info", "An unfinished run with the same request has rebooted the node.")

ANNOTATION = "cpu-manager.nodeops/rebooted"
VERSION = 1


def tasks_path(variables: Variables) -> str:
    """Absolute, because Ansible would look for a relative one inside the collection. Empty if there is none."""
    return os.path.abspath(os.path.expanduser(variables.reboot_tasks)) if variables.reboot_tasks else ""


def read_tasks(variables: Variables) -> bytes:
    path = tasks_path(variables)
    if not path:
        return b""
    try:
        content = Path(path).read_bytes()
    except (OSError, ValueError) as error:
        raise CpuManagerError(
            f"cpu_manager_reboot_tasks: {path} cannot be read: {getattr(error, 'strerror', error)}.",
            "Name a task file on the controller. A relative path starts at the current directory.",
            BAD_TASKS,
        ) from None
    if not content.startswith(b"$ANSIBLE_VAULT;"):
        _require_tasks(path, content)
    return content


def _require_tasks(path: str, content: bytes) -> None:
    try:
        document = yaml.compose(content, yaml.SafeLoader)
    except yaml.YAMLError as error:  # its text quotes the line, which may hold a secret
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}," if mark else path
        raise CpuManagerError(f"{place} is not valid YAML.", "Correct the file.", BAD_TASKS) from None
    items = document.value if isinstance(document, yaml.SequenceNode) else []
    if not items or not all(isinstance(item, yaml.MappingNode) for item in items):
        raise CpuManagerError(f"{path} is not a list of tasks.", "Write it as for `include_tasks`.", BAD_TASKS)
    if any(key.value == "hosts" for item in items for key, _ in item.value):
        raise CpuManagerError(f"{path} is a playbook.", "Give a file with only its tasks.", BAD_TASKS)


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
