"""The way to one node. An action plugin is the real one."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any, Protocol

from .._common.findings import Code

UNREACHABLE = Code("host_unreachable", "error", "Ansible cannot connect to the host.")
NODE_FAILED = Code("node_access_failed", "error", "Our code on the node could not run, or could not read or write.")

PROGRESS_SECONDS = 15  # between two lines about one wait


class NodeConnection(Protocol):
    @property
    def host(self) -> str:
        """Its name in the inventory."""

    def call_node(self, handler: str, **request: Any) -> dict[str, Any]:
        """Run `handle` of that file of the node code."""

    def progress(self, line: str) -> None: ...

    def showing_progress(self, what: str) -> AbstractContextManager[None]: ...
