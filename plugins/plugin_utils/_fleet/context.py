"""What a step or a platform works with: the run, its own hosts, and the ways to the nodes and the cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .._cluster.client import ApiClient
from .._cluster.connection import BAD_CONNECTION
from .._cluster.lock import FleetLock
from .._cluster.waiting import Tick
from .._common.clock import Clock
from .._common.errors import CpuManagerError
from .._common.findings import Finding, errors_in
from .._host import all_host_settings
from .._node.connection import PROGRESS_SECONDS
from .._node.detection import flavor_named
from .._node.flavor import Flavor
from .._node.protocol import RunStamp
from .host import Host
from .node_session import NodeSession
from .records import Records
from .run import Operation, Run
from .stages import Stage, StageError
from .store import Store
from .task import Task
from .variables import PREFIX, Variables, concerns_us, read_variables

if TYPE_CHECKING:
    from .platform import Platform

_FIRST_PROGRESS_SECONDS = 5


@dataclass(frozen=True)
class World:
    """Everything outside a step but its task. Tests of sequencing hand in their own."""

    store: Store
    clock: Clock
    connect: Callable[[Mapping[str, Any], Mapping[str, str]], ApiClient]  # from options and an environment
    flavors: Sequence[type[Flavor]]
    platforms: Mapping[str, type[Platform]]


class Context:
    """A step for the whole play sees the hosts of the batch. Any other sees only its own, beside its like."""

    def __init__(self, task: Task, world: World, options: Mapping[str, Any], outside_playbooks: Operation) -> None:
        self.task = task
        self.world = world
        self.options = options
        self.records = Records(world.store)
        self.result: dict[str, Any] = {"changed": False}
        self.errors: list[Finding] = []  # those of this step
        self._shared_run = self.records.run() or self.records.run_of_roles(outside_playbooks, world.clock.monotonic())
        self._hosts: dict[str, Host] = {}
        self._progress_due = world.clock.monotonic() + _FIRST_PROGRESS_SECONDS

    # The run

    @property
    def run(self) -> Run:
        host = None if self.task.whole_play else self.own_host
        return host.own_run if host and host.own_run else self._shared_run

    @property
    def operation(self) -> Operation:
        return self.run.operation

    @property
    def halted(self) -> bool:
        return self.operation.is_playbook and self.records.halted

    def begin_run(self, run: Run) -> None:
        self.world.store.clear()
        self._shared_run = run
        self.records.save_run(run)

    def update_run(self, **fields: Any) -> None:
        if self.task.whole_play:
            self._shared_run = replace(self.run, **fields)
            self.records.save_run(self._shared_run)
        elif self.own_host and not self.operation.is_playbook:
            self.own_host.own_run = replace(self.run, **fields)
        else:
            raise StageError("a step for one host has changed the whole run")

    # Variables

    @cached_property
    def variables(self) -> Variables:
        return self.read_variables(self.task.variable_names())

    def read_variables(self, names: Iterable[str]) -> Variables:
        """Only these, whatever is wrong with the others."""
        variables = read_variables({name: self.task.variable(name) for name in names if concerns_us(name)})
        if variables.flavor != "auto":
            flavor_named(self.world.flavors, variables.flavor)
        return variables

    def is_given(self, name: str) -> bool:
        """As opposed to left at its default."""
        value = self.task.variable(PREFIX + name)
        return value is not None and str(value).strip() != ""

    # Hosts

    @property
    def batch(self) -> Sequence[str]:
        # Ansible leaves out hosts that were rescued from a user's task, although they go on.
        own_wave = next((wave for wave in self.run.waves if self.task.host in wave), None)
        if own_wave and self.halted:
            return own_wave
        return self._play_batch

    @cached_property
    def _play_batch(self) -> Sequence[str]:
        return self.task.variable("ansible_play_batch")

    @property
    def own_host(self) -> Host | None:
        return self.host(self.task.host)

    def host(self, name: str) -> Host | None:
        """What a step for one host changes in another is not kept."""
        if name not in self._hosts and (stored := self.records.host(name)):
            self._hosts[name] = stored
        return self._hosts.get(name)

    def add_host(self, host: Host) -> Host:
        self._hosts[host.name] = host
        return host

    def hosts(self, *stages: Stage) -> list[Host]:
        """The hosts that this step is for. With `stages`, only those at one of them that have not failed."""
        names = (self.run.platform_nodes or self.batch) if self.task.whole_play else [self.task.host]
        known = [host for host in map(self.host, names) if host]
        return [host for host in known if not stages or (host.stage in stages and not host.failed)]

    @property
    def handled_hosts(self) -> list[Host]:
        """Those that this step may have changed."""
        return [host for host in self._hosts.values() if self.task.whole_play or host.name == self.task.host]

    def save(self) -> None:
        for host in self.handled_hosts:
            self.records.save_host(host)
        if self.errors:
            self.records.halt()

    # Findings

    def note(self, findings: Iterable[Finding]) -> None:
        """For the report. Each goes to the host that it is about, if this step has that host."""
        for host, own in self._by_host(findings):
            (host or self.records).note(own)

    def fail(self, findings: Iterable[Finding]) -> None:
        """Halts the run. Hosts that an error names have failed."""
        for host, own in self._by_host(findings):
            if host and errors_in(own):
                self.fail_host(host, own)
            else:
                (host or self.records).note(own)
                self.errors += errors_in(own)

    def fail_host(self, host: Host, findings: Iterable[Finding]) -> None:
        earlier = len(host.errors)
        host.fail(findings)
        self.errors += host.errors[earlier:]

    def _by_host(self, findings: Iterable[Finding]) -> list[tuple[Host | None, list[Finding]]]:
        hosts = self.hosts()
        if hosts and not self.task.whole_play:
            return [(hosts[0], list(findings))]
        by_node = {host.node: host for host in hosts if host.node}
        groups: dict[str, list[Finding]] = {}
        for finding in findings:
            groups.setdefault(finding.node if finding.node in by_node else "", []).append(finding)
        return [(by_node.get(node), own) for node, own in groups.items()]

    # The nodes and the cluster

    def platform_of(self, host: Host) -> Platform | None:
        platform = (host.own_run or self.run).platform
        return platform if platform and platform.name == host.latest.flavor.platform else None

    def session(self, host: Host) -> NodeSession:
        variables, world, run = host.variables, self.world, self.run
        stamp = RunStamp(
            id=run.id, started=run.started_at, rollback=variables.rollback if run.operation.undoes else None
        )
        session = NodeSession(self.task, world.flavors, variables.choices, variables.timeouts, world.clock, stamp)
        isolates = any(variables.host.get(each.name) for each in all_host_settings() if each.isolates)
        has_counted = host.reading and "isolation" in host.reading.snapshot.raw
        return session.counting_neighbours() if isolates or has_counted or run.operation.read_only else session

    @cached_property
    def api(self) -> ApiClient:
        variables = self.variables
        kubeconfig = self.world.store.load("kubeconfig") if variables.kubeconfig_host else variables.kubeconfig
        if variables.kubeconfig_host and kubeconfig is None:  # the controller's own may be another cluster's
            message = f"No kubeconfig was fetched from {variables.kubeconfig_host}, so the cluster was not asked."
            raise CpuManagerError(message, "Correct the error about that host, and run again.", BAD_CONNECTION)
        options = {"kubeconfig": kubeconfig, "context": variables.context, "host": variables.api_server}
        return self.world.connect(options, self.task.environment())

    @property
    def lock(self) -> FleetLock | None:
        """None unless this run has taken it."""
        return self._held_lock if self.run.holder else None

    @cached_property
    def _held_lock(self) -> FleetLock | None:
        holder = self.run.holder
        return FleetLock(self.api, self.variables.lock_namespace, holder, clock=self.world.clock) if holder else None

    @cached_property
    def tick(self) -> Tick:
        return Tick(self._on_poll, self.world.clock)

    def _on_poll(self, status: str) -> None:
        self.task.require_controller()
        if self.lock:
            self.lock.renew()
        if self.world.clock.monotonic() > self._progress_due:
            self._progress_due = self.world.clock.monotonic() + PROGRESS_SECONDS
            self.task.progress(f"  ... {status}")
