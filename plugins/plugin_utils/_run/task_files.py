"""A user's file of tasks, checked before anything is touched."""

from __future__ import annotations

import os
from pathlib import Path

import yaml

from .._common.errors import CpuManagerError
from .._common.findings import Code
from .._fleet.variables import PREFIX, Variables


def path_of(variables: Variables, name: str) -> str:
    """Absolute, because Ansible would look for a relative one inside the collection. Empty if there is none."""
    given = getattr(variables, name)
    return os.path.abspath(os.path.expanduser(given)) if given else ""


def read_task_file(variables: Variables, name: str, code: Code) -> bytes:
    path = path_of(variables, name)
    if not path:
        return b""
    try:
        content = Path(path).read_bytes()
    except (OSError, ValueError) as error:
        raise CpuManagerError(
            f"{PREFIX}{name}: {path} cannot be read: {getattr(error, 'strerror', error)}.",
            "Name a task file on the controller. A relative path starts at the current directory.",
            code,
        ) from None
    if not content.startswith(b"$ANSIBLE_VAULT;"):
        _require_tasks(path, content, code)
    return content


def why_unfinished(failed_task: str | None) -> str:
    if failed_task is None:
        return "a host of the wave could not be reached, or a task failed on another"
    return f'the task "{failed_task}" failed' if failed_task else "a task failed"


def _require_tasks(path: str, content: bytes, code: Code) -> None:
    try:
        document = yaml.compose(content, yaml.SafeLoader)
    except yaml.YAMLError as error:  # its text quotes the line, which may hold a secret
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}," if mark else path
        raise CpuManagerError(f"{place} is not valid YAML.", "Correct the file.", code) from None
    items = document.value if isinstance(document, yaml.SequenceNode) else []
    if not items or not all(isinstance(item, yaml.MappingNode) for item in items):
        raise CpuManagerError(f"{path} is not a list of tasks.", "Write it as for `include_tasks`.", code)
    if any(key.value == "hosts" for item in items for key, __ in item.value):
        raise CpuManagerError(f"{path} is a playbook.", "Give a file with only its tasks.", code)
