"""What a run is asked to do, and its plan for the whole fleet."""

from __future__ import annotations

import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import TYPE_CHECKING

from .._cluster.lock import Holder
from .._common.errors import CpuManagerError
from .._planning.interface import CapacityPlan, NodeChange
from .._report.model import Status
from .variables import Variables

if TYPE_CHECKING:
    from .context import Context
    from .host import Host
    from .platform import Platform


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="seconds")


def now() -> str:
    return iso_time(time.time())


@dataclass(frozen=True)
class Operation:
    """One playbook. Steps ask these fields, and never for its name."""

    name: str
    study: Callable[[Context, Host], None]  # reads a host and works out its change
    # Checks the request in place of `cpu_manager_hosts`, for an operation that finds its targets later or has none.
    check_request: Callable[[Context], None] | None = field(default=None, kw_only=True)
    # False for the roles in someone else's play: a failure then fails its task, and nothing of ours comes last.
    is_playbook: bool = True
    read_only: bool = False
    needs_api: bool = True
    needs_settings: bool = False
    drains: bool = True  # it restarts no kubelet that has not been through the drain step
    locks: bool = True
    undoes: bool = False
    reboots: bool = False
    needs_ssh: bool = False  # a platform cannot do it in our place
    journal_purpose: str = "change"
    status_after_change: Status = "changed"

    @property
    def takes_controls(self) -> bool:
        """Do hooks, pace and gates apply? An inventory may set them for its rollouts, so the others ignore them."""
        return self.locks or not self.is_playbook

    def require_settings(self, variables: Variables) -> None:
        if self.needs_settings and not variables.wanted:
            raise CpuManagerError(
                "No settings are given, so there is nothing to change.",
                "Give at least one, such as -e cpu_manager_policy=static -e cpu_manager_reserved_cpus=0.",
            )


@dataclass(frozen=True)
class Run:
    """Frozen, so that a change goes through `Context.update_run` and cannot be lost."""

    operation: Operation
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    started_at: float = field(default_factory=time.time)
    clock_at_start: float = 0  # of the monotonic clock, which all processes share
    first_host: str | None = None  # runs the tasks that belong to no node
    variables: Variables | None = None
    targets: Sequence[str] = ()
    waves: Sequence[Sequence[str]] = ()  # inventory names
    capacity: CapacityPlan | None = None
    node_changes: Mapping[str, NodeChange] = field(default_factory=dict)  # by Node name
    fleet: Sequence[str] = ()  # Node names
    left_out: Sequence[str] = ()  # the Nodes of hosts that cannot be changed; they count as part of the fleet
    known_down: Sequence[str] = ()  # those of them whose kubelet is down, whatever the Node says
    drains: bool = True  # false where the user or a cluster of one node rules it out
    holder: Holder | None = None  # set while we hold the fleet's lock
    cluster_cache: str | None = None  # the address of the process that watches a large cluster

    platform: Platform | None = field(default=None, repr=False)
    platform_hosts: Sequence[str] = ()  # these are changed by the platform, not in waves
    platform_nodes: Sequence[str] = ()  # the target, where it is no part of the inventory

    @property
    def started(self) -> str:
        return iso_time(self.started_at)
