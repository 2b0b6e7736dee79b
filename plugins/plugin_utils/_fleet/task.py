"""What a step needs of Ansible. The real one is in `_actions/step.py`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from .._node.connection import NodeConnection


class Task(NodeConnection, Protocol):
    @property
    def whole_play(self) -> bool:
        """It runs once for all hosts of the batch, and not on each."""

    @property
    def check_mode(self) -> bool: ...

    @property
    def diff_mode(self) -> bool: ...

    @property
    def has_local_connection(self) -> bool: ...

    @property
    def forks(self) -> int | None: ...

    @property
    def inventory_sources(self) -> Sequence[str]: ...

    @property
    def controller_pid(self) -> int: ...

    def require_controller(self) -> None:
        """Ends the task if ansible-playbook has been killed."""

    def variable_names(self) -> Sequence[str]: ...

    def extra_variable_names(self) -> Sequence[str]: ...

    def variable(self, name: str) -> Any:
        """Templated, as plain data. None if it is not defined."""

    def variables_of(self, host: str, names: Sequence[str]) -> list[Any]:
        """Those of another host of the inventory, likewise."""

    def environment(self) -> Mapping[str, str]: ...

    def failed_task_name(self) -> str | None:
        """In a `rescue`. None if no task has failed on this host."""
