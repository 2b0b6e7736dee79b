"""What one ansible-playbook process knows about its run.

Each task runs in a process of its own. Facts could carry this between them, but it holds the text of files with
secrets, and Ansible would template and print it. So it lies in Ansible's private temporary directory, which only
the user can read and which goes when the process ends. Nothing here is needed to resume.
"""

from __future__ import annotations

import hashlib
import os
import pickle
import secrets
import shutil
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, Literal

from ansible import constants

from .._change.plan import Change
from .._cluster.baseline import PodsBefore
from .._cluster.lock import Holder
from .._common.checks import CheckResult
from .._common.findings import Finding
from .._fleet.variables import Variables
from .._node.outcome import Outcome
from .._node.reading import Reading
from .._planning.interface import CapacityPlan, NodeChange
from .._report.model import NodeReport, Status

Stage = Literal["surveyed", "planned", "drained", "applied", "verified", "done"]


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


@dataclass
class Run:
    """`playbook` is None when the roles run in someone else's play: a step then fails its task at once."""

    playbook: str | None = None
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    started: str = field(default_factory=now)
    first_host: str | None = None  # runs the tasks that belong to no node
    variables: Variables | None = None
    targets: list[str] = field(default_factory=list)
    waves: list[list[str]] = field(default_factory=list)  # inventory names
    capacity: CapacityPlan | None = None
    node_changes: dict[str, NodeChange] = field(default_factory=dict)  # by Node name
    fleet: list[str] = field(default_factory=list)  # Node names
    drains: bool = True
    holder: Holder | None = None  # set while we hold the fleet's lock
    findings: list[Finding] = field(default_factory=list)
    failed: bool = False

    platform: str | None = None
    platform_hosts: list[str] = field(default_factory=list)  # these are changed by the platform, not in waves
    platform_data: dict[str, Any] = field(default_factory=dict, repr=False)
    platform_nodes: list[NodeReport] = field(default_factory=list)  # nodes that have no inventory host


@dataclass
class Host:
    name: str
    variables: Variables = field(default_factory=Variables)
    addresses: tuple[str, ...] = ()
    stage: Stage = "surveyed"
    status: Status = "not_started"
    failed: bool = False
    node: str | None = None
    reading: Reading | None = field(default=None, repr=False)  # the latest
    change: Change | None = field(default=None, repr=False)
    restarts: bool = False  # false for a node that an interrupted run changed and did not release
    cordoned: bool = False
    pods_before: PodsBefore | None = None
    outcome: Outcome | None = field(default=None, repr=False)
    must_undo: bool = False
    checks: list[CheckResult] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    starts: dict[str, bool | None] = field(default_factory=dict)

    @property
    def planned(self) -> Change:
        assert self.change is not None
        return self.change

    @property
    def node_name(self) -> str:
        assert self.node is not None
        return self.node


class Store:
    def __init__(self) -> None:
        self.directory = Path(constants.DEFAULT_LOCAL_TMP) / "nodeops-cpu-manager"

    def clear(self) -> None:
        shutil.rmtree(self.directory, ignore_errors=True)

    def run(self) -> Run:
        return self.load("run") or Run()

    def host(self, name: str) -> Host | None:
        return self.load(_key(name))

    def save_host(self, host: Host) -> None:
        self.save(_key(host.name), host)

    def hosts(self) -> list[Host]:
        return [self.load(path.name) for path in self.directory.glob("host-*")]

    @property
    def halted(self) -> bool:
        return (self.directory / "halted").exists()

    def halt(self) -> None:
        self.save("halted", True)

    def load(self, key: str) -> Any:
        try:
            return pickle.loads((self.directory / key).read_bytes())
        except FileNotFoundError:
            return None

    def save(self, key: str, value: Any) -> None:
        self.directory.mkdir(mode=0o700, exist_ok=True)
        staged = self.directory / f".{key}.{os.getpid()}"
        staged.write_bytes(pickle.dumps(value))
        staged.replace(self.directory / key)


def _key(host: str) -> str:
    return f"host-{hashlib.sha256(host.encode()).hexdigest()[:32]}"
