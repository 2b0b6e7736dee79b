"""The run, its hosts and its findings in the store."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from .._common.findings import Finding
from .host import Host
from .run import Operation, Run
from .store import Store

_HOST = "host/"


class Records:
    def __init__(self, store: Store) -> None:
        self.store = store

    def run(self) -> Run | None:
        return self.store.load("run")

    def run_of_roles(self, operation: Operation, clock: float) -> Run:
        """No task of ours begins it, so its first step does. It keeps its id through all plays."""
        return self.store.load("roles") or self.store.update(
            "roles", lambda run: run or Run(operation, clock_at_start=clock)
        )

    def save_run(self, run: Run | None) -> None:
        self.store.save("run", run)

    def host(self, name: str) -> Host | None:
        return self.store.load(_HOST + name)

    def save_host(self, host: Host) -> None:
        self.store.save(_HOST + host.name, host)

    def host_names(self) -> list[str]:
        keys = self.store.keys()
        return sorted(key.removeprefix(_HOST) for key in keys if key.startswith(_HOST))

    def hosts(self) -> list[Host]:
        return [host for host in map(self.host, self.host_names()) if host]

    def findings(self) -> list[Finding]:
        """Those that are about no one host."""
        return self.store.load("findings") or []

    def note(self, findings: Iterable[Finding]) -> None:
        if added := list(findings):
            self.store.update("findings", lambda earlier: list(dict.fromkeys([*(earlier or ()), *added])))

    @property
    def halted(self) -> bool:
        return bool(self.store.load("halted"))

    def halt(self) -> None:
        self.store.save("halted", True)

    @property
    def ended_early(self) -> bool:
        """By its deadline or by `stop`."""
        return bool(self.store.load("ended-early"))

    def end_early(self) -> None:
        self.store.save("ended-early", True)

    @property
    def hooks(self) -> list[tuple[str, str]]:
        """Those that any host has, each with its file."""
        return self.store.load("hooks") or []

    def add_hooks(self, files: Mapping[str, str]) -> None:
        if added := set(files.items()).difference(self.hooks):
            self.store.update("hooks", lambda earlier: sorted({*(earlier or ()), *added}))

    def close_run(self) -> None:
        """A later play of the same process may use the roles. The hosts stay, for the run's last task."""
        self.save_run(None)
        self.store.save("findings", None)
        self.store.save("ended-early", None)
