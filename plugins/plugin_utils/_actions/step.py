"""The action behind the roles' tasks. It is all that the steps see of Ansible."""

from __future__ import annotations

import gc
import os
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

from ansible import constants, context
from ansible.errors import AnsibleError

from .._cluster.connection import connect
from .._common.clock import SYSTEM_CLOCK
from .._common.errors import CpuManagerError
from .._distributions import all_flavors, all_platforms
from .._fleet.context import World
from .._fleet.store import shared_store
from .._fleet.variables import PREFIX, declared_variables
from .._run.failures import TaskTimedOut
from .._run.runner import run_step
from .._run.steps import STEPS
from .base import Action, plain

# Ansible imports this file before it forks, so every task shares this store and finds the imports done.
_WORLD = World(shared_store(), SYSTEM_CLOCK, connect, all_flavors(), all_platforms())
_CONTROLLER_PID = os.getpid()
declared_variables()  # it imports the host settings


class StepAction(Action):
    argument_spec: ClassVar[dict[str, dict[str, Any]]] = {
        "step": {"type": "str", "required": True, "choices": list(STEPS)},
        "options": {"type": "dict", "default": {}},
    }

    def perform(self, options: dict[str, Any]) -> dict[str, Any]:
        gc.freeze()  # a collection would touch, and so copy, every page that this fork shares with Ansible
        with _catching_task_timeout(), self._without_blank_extra_variables():
            result = run_step(options["step"], options["options"], self, _WORLD)
        if result.error_line:
            self.progress(result.error_line, constants.COLOR_ERROR)
        return result.for_ansible

    @property
    def whole_play(self) -> bool:
        return bool(self._task.run_once)

    @property
    def has_local_connection(self) -> bool:
        return bool(self._connection.transport == "local")

    @property
    def forks(self) -> int | None:
        return context.CLIARGS.get("forks")

    @property
    def inventory_sources(self) -> Sequence[str]:
        return context.CLIARGS.get("inventory") or ()

    @property
    def controller_pid(self) -> int:
        return _CONTROLLER_PID

    def require_controller(self) -> None:
        if os.getppid() != _CONTROLLER_PID:
            raise SystemExit(1)  # the next run takes over

    def variable_names(self) -> Sequence[str]:
        return [str(name) for name in self.task_vars]

    def extra_variable_names(self) -> Sequence[str]:
        return [str(name) for name in self._task.get_variable_manager().extra_vars]

    def variable(self, name: str) -> Any:
        try:
            return plain(self._templar.template(self.task_vars.get(name)))
        except AnsibleError as error:
            raise CpuManagerError(f"{name} cannot be worked out: {error}", "Correct the variable.") from None

    def variables_of(self, host: str, names: Sequence[str]) -> list[Any]:
        try:
            own = self.task_vars["hostvars"][host]
            return [plain(own[name]) if name in own else None for name in names]
        except AnsibleError:
            return [None] * len(names)  # a host that cannot be worked out must not keep us from the others

    def failed_task_name(self) -> str | None:
        task = self.task_vars.get("ansible_failed_task")
        if task is None:
            return None
        return str((task.get("name") if isinstance(task, Mapping) else task.name) or "")

    @contextmanager
    def _without_blank_extra_variables(self) -> Iterator[None]:
        """An unanswered survey question can arrive as blank text, and as an extra variable it would hide all others.

        So Ansible works those variables out again without it. This process is a fork, so no other task sees that.
        """
        manager = self._task.get_variable_manager()
        blank = _blank_variables(manager.extra_vars)
        if not blank:
            yield
            return
        hidden = {name: manager.extra_vars.pop(name) for name in blank}
        try:
            host = manager._inventory.get_host(self.host)
            beneath = manager.get_vars(play=self._task.get_play(), host=host, task=self._task, include_hostvars=False)
            self.task_vars = {name: value for name, value in self.task_vars.items() if name not in hidden}
            self.task_vars.update({name: beneath[name] for name in hidden if name in beneath})
            self._templar.available_variables = self.task_vars  # one variable may refer to another
            yield
        finally:
            manager.extra_vars.update(hidden)


def _blank_variables(extra_variables: Mapping[str, Any]) -> list[str]:
    """Of ours only. Outside AWX a blank is no unanswered question, but the way to set the inventory's value aside."""
    if not any(str(name).startswith("awx_") for name in extra_variables):
        return []
    # AWX writes a blank as `!unsafe ''`, which ansible-core reads as null from 2.19.
    blank = [name for name, value in extra_variables.items() if value is None or not str(value).strip()]
    ours = {PREFIX + variable.name for variable in declared_variables()} if blank else ()
    return [name for name in blank if name in ours]


@contextmanager
def _catching_task_timeout() -> Iterator[None]:
    """Ansible's alarm would fail the task, and the run would end without its report."""

    def on_alarm(*__: object) -> None:
        raise TaskTimedOut

    earlier = signal.signal(signal.SIGALRM, on_alarm)
    try:
        yield
    finally:
        signal.signal(signal.SIGALRM, earlier)
