"""One step of a run, as a role's task calls it.

In our playbooks no step fails its task: Ansible would then skip the release and the report, or carry on with the
next batch. A step records the failure and halts the run, and the last task of the playbook fails.
"""

from __future__ import annotations

import importlib
import os
import time
from collections.abc import Iterable
from functools import cached_property
from typing import Any, ClassVar

from ansible import constants
from ansible.errors import AnsibleError
from ansible.utils.display import Display

from .._actions.base import PROGRESS_SECONDS, Action, plain
from .._cluster.client import ApiClient
from .._cluster.connection import connect
from .._cluster.lock import FleetLock
from .._common.errors import CpuManagerError, Refused
from .._common.findings import Finding, errors_in
from .._distributions import all_flavors
from .._fleet.node_session import NodeSession
from .._fleet.variables import PREFIX, Variables, read_variables
from .._node.detection import flavor_named
from .._report.model import Status
from .store import Host, Store

_FIRST_PROGRESS_SECONDS = 5


class Step:
    """`whole_play` steps run once for all hosts of the batch; the others see only their own host."""

    def __init__(self, action: Action, whole_play: bool, options: dict[str, Any]) -> None:
        self.action = action
        self.whole_play = whole_play
        self.options = options
        self.store = Store()
        self.run = self.store.run()
        self.result: dict[str, Any] = {"changed": False}
        self.errors: list[Finding] = []
        self._loaded: dict[str, Host] = {}
        self._controller = os.getppid()
        self._progress_due = time.monotonic() + _FIRST_PROGRESS_SECONDS

    @cached_property
    def variables(self) -> Variables:
        return self._read([str(name) for name in self.action.task_vars if str(name).startswith(PREFIX)])

    def only(self, name: str) -> Variables:
        """One variable, whatever is wrong with the others."""
        return self._read([PREFIX + name] if PREFIX + name in self.action.task_vars else [])

    def _read(self, names: list[str]) -> Variables:
        given = {}
        for name in names:
            try:
                given[name] = plain(self.action._templar.template(self.action.task_vars[name]))
            except AnsibleError as error:
                raise CpuManagerError(f"{name} cannot be worked out: {error}", "Correct the variable.") from None
        variables = read_variables(given)
        if variables.flavor != "auto":
            flavor_named(all_flavors(), variables.flavor)
        return variables

    @property
    def halted(self) -> bool:
        return self.run.playbook is not None and self.store.halted

    @property
    def batch(self) -> list[str]:
        batch = plain(self.action.task_vars["ansible_play_batch"])
        if self.run.playbook == "reboot" and self.halted:
            # Ansible leaves out hosts that were rescued from a user's task, although they go on.
            return next((wave for wave in self.run.waves if self.action.host in wave), batch)
        return batch

    @property
    def own_host(self) -> Host | None:
        return self.host(self.action.host)

    def host(self, name: str) -> Host | None:
        if name not in self._loaded and (stored := self.store.host(name)):
            self._loaded[name] = stored
        return self._loaded.get(name)

    def new_host(self) -> Host:
        self._loaded[self.action.host] = Host(self.action.host)
        return self._loaded[self.action.host]

    def hosts(self, *stages: str) -> list[Host]:
        """The hosts that this step is for. With `stages`, only those at one of them that have not failed."""
        names = self.batch if self.whole_play else [self.action.host]
        known = [host for host in map(self.host, names) if host]
        return [host for host in known if not stages or (host.stage in stages and not host.failed)]

    def session(self, host: Host) -> NodeSession:
        return NodeSession(self.action, all_flavors(), host.variables.choices, host.variables.timeouts)

    @cached_property
    def api(self) -> ApiClient:
        variables = self.variables
        kubeconfig = self.store.load("kubeconfig") if variables.kubeconfig_host else variables.kubeconfig
        options = {"kubeconfig": kubeconfig, "context": variables.context, "host": variables.api_server}
        return connect(options, self.action.environment())

    @cached_property
    def lock(self) -> FleetLock | None:
        return FleetLock(self.api, self.variables.lock_namespace, self.run.holder) if self.run.holder else None

    def tick(self, status: str) -> None:
        """Called at every poll of a wait."""
        if os.getppid() != self._controller:
            raise SystemExit(1)  # ansible-playbook was killed; the next run takes over
        if self.lock:
            self.lock.renew()
        if time.monotonic() > self._progress_due:
            self._progress_due = time.monotonic() + PROGRESS_SECONDS
            self.action.progress(f"  ... {status}")

    def note(self, findings: Iterable[Finding]) -> None:
        """Findings for the report. Each goes to the host that it is about, if this step has that host."""
        hosts = self.hosts()
        by_node = {host.node: host for host in hosts if host.node}
        for finding in findings:
            host = by_node.get(finding.node or "") if self.whole_play else next(iter(hosts), None)
            kept = host.findings if host else self.run.findings
            if finding not in kept:
                kept.append(finding)

    def fail_host(self, host: Host, findings: Iterable[Finding], status: Status = "failed") -> None:
        findings = [finding.on(finding.node or host.node or host.name) for finding in findings]
        host.findings += [finding for finding in findings if finding not in host.findings]
        host.failed, host.status = True, status
        self.errors += errors_in(findings)

    def fail(self, findings: Iterable[Finding]) -> None:
        """For this step's own host, or else for the hosts that the findings name and for the run."""
        findings = list(findings)
        for host in self.hosts():
            own = [finding for finding in findings if not self.whole_play or finding.node == host.node is not None]
            if errors_in(own):
                untouched = host.stage in ("surveyed", "planned") and not host.cordoned
                self.fail_host(host, own, "refused" if untouched else "failed")
                findings = [finding for finding in findings if finding not in own]
        self.run.findings += findings
        self.run.failed = True
        self.errors += errors_in(findings)

    def save(self) -> None:
        for host in self._loaded.values():
            if self.whole_play or host.name == self.action.host:
                self.store.save_host(host)
        # Steps for single hosts run side by side, so they leave the run as it is.
        if self.whole_play:
            self.store.save("run", self.run)
        if self.errors:
            self.store.halt()


class StepAction(Action):
    argument_spec: ClassVar[dict[str, dict[str, Any]]] = {
        "step": {"type": "str", "required": True},
        "options": {"type": "dict", "default": {}},
    }

    def perform(self, options: dict[str, Any]) -> dict[str, Any]:
        module, _, function = options["step"].rpartition(".")
        step = Step(self, bool(self._task.run_once), options["options"])
        try:
            getattr(importlib.import_module(f"{__package__}.{module}"), function)(step)
        except CpuManagerError as error:
            step.fail(error.findings())
        finally:
            step.save()
        if not step.errors:
            return step.result
        if step.run.playbook is None:
            findings = [finding.as_dict() for finding in step.errors]
            return {**step.result, "failed": True, "msg": str(Refused(step.errors)), "findings": findings}
        about = ", ".join(dict.fromkeys(f"{error.node or 'the run'} ({error.code})" for error in step.errors[:5]))
        Display().display(f"error: {about}; see the report below", color=constants.COLOR_ERROR)
        return step.result
