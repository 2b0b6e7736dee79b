"""Each call that the node code answers, with its types."""

from __future__ import annotations

from typing import cast

from .connection import NodeConnection
from .protocol import (
    ApplyRequest,
    FileAnswer,
    Permissions,
    RawSnapshot,
    SnapshotRequest,
    TransactionAnswer,
    UndoRequest,
    Watch,
    WatcherOrder,
    WatcherReport,
    WriteAnswer,
)


def take_snapshot(node: NodeConnection, request: SnapshotRequest) -> RawSnapshot:
    return cast(RawSnapshot, node.call_node("snapshot", **request))


def run_transaction(
    node: NodeConnection, request: ApplyRequest | UndoRequest, afterwards: SnapshotRequest | None
) -> TransactionAnswer:
    """Asking again under the same id waits for the transaction that is already there."""
    return cast(TransactionAnswer, node.call_node("launcher", snapshot=afterwards, **request))


def read_file(node: NodeConnection, path: str, permissions: Permissions | None = None) -> FileAnswer:
    return cast(FileAnswer, node.call_node("single_file", action="read", path=path, permissions=permissions))


def write_file(
    node: NodeConnection, path: str, text: str, sha256: str | None, backup: bool, permissions: Permissions
) -> WriteAnswer:
    """Refused unless the file still has the hash `sha256`."""
    answer = node.call_node(
        "single_file", action="write", path=path, text=text, sha256=sha256, backup=backup, permissions=permissions
    )
    return cast(WriteAnswer, answer)


def arm_watcher(node: NodeConnection, order: WatcherOrder) -> None:
    node.call_node("watcher", action="arm", **order)


def collect_watcher(node: NodeConnection, watch: Watch, expect_change: bool) -> WatcherReport:
    return cast(WatcherReport, node.call_node("watcher", action="collect", watch=watch, expect_change=expect_change))


def disarm_watcher(node: NodeConnection) -> None:
    node.call_node("watcher", action="disarm")
