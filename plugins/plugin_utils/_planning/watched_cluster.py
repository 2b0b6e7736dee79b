"""A live cluster that is listed once, and from then on only told what has changed."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any

from .._cluster.client import ApiClient, Json, concurrently
from .._cluster.watched import WatchedList
from .garbage_collection import collector_paused
from .objects import Cluster
from .reading import ObjectReader, assembled

_READER_LIFE = 500_000  # Objects. A reader remembers every pod's labels and rules, also of those that have gone.


class WatchedCluster:
    """After an error it may be half up to date, and must be dropped."""

    def __init__(self, api: ApiClient) -> None:
        self._api = api
        self._lists: dict[str, WatchedList] = {}
        self._reader, self._objects_read = ObjectReader(), 0

    def refresh(self) -> None:
        concurrently(WatchedList.refresh, self._lists.values())

    @collector_paused()
    def now(self) -> Cluster:
        """As `read_cluster` would give it."""
        concurrently(WatchedList.catch_up, self._lists.values())
        return assembled(self._api, self._listing)

    def _listing(self, kind: str, path: str) -> Iterable[Any]:
        if path not in self._lists:
            self._lists[path] = WatchedList(self._api, path, partial(self._read, kind, path))
        return self._lists[path].kept.values()

    def _read(self, kind: str, path: str, raw: Json) -> Any:
        self._objects_read += 1
        if self._objects_read % _READER_LIFE == 0:
            self._reader = ObjectReader()
        return self._reader.read_live(kind, path, raw)
