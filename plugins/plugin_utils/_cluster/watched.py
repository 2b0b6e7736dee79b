"""One kind of object, listed once and then kept up to date by short watches."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from typing import Any

from .client import ApiClient, ApiError, Json

# An API server remembers at least 75 s of changes.
REFRESH_SECONDS = 10
_EXPIRED = 410
_MOST_ROUNDS = 10

_Key = tuple[str, str]
_Event = tuple[_Key, bool, Any]  # whether the object still exists, and what is kept of it


class WatchedList:
    """`kept` has what `read` makes of each object. A watch that has expired leads to a new list."""

    def __init__(self, api: ApiClient, path: str, read: Callable[[Json], Any]) -> None:
        self._api, self._path, self._read = api, path, read
        self.kept: dict[_Key, Any] = {}
        self._version = 0
        self._list()

    def refresh(self) -> int:
        """Returns the number of changes. More may be waiting."""
        try:
            events = self._next_events()
        except ApiError as error:
            if error.status != _EXPIRED:
                raise
            self._list()
            return 1
        self._apply(events)
        return len(events)

    def catch_up(self) -> None:
        """With all that had happened when this was called."""
        version, count = self._state()
        for __ in range(_MOST_ROUNDS):
            if self._version >= version:
                return
            # Other kinds move the version on too. But a busy server may also end a watch before it has sent anything.
            if not self.refresh():
                if count in (None, len(self.kept)):
                    return
                version, count = self._state()
        self._list()

    def _state(self) -> tuple[int, int | None]:
        """The cluster's version and, if the server tells, the number of objects."""
        page = self._api.get(self._path, limit=1)
        metadata, first = page["metadata"], len(page.get("items") or ())
        others = metadata.get("remainingItemCount") if metadata.get("continue") else 0
        return int(metadata["resourceVersion"]), None if others is None else first + others

    def _list(self) -> None:
        """A long list would outlast the server's memory of changes, so those are collected on the way."""
        self.kept, self._version = {}, self._state()[0]
        events, due = [], time.monotonic() + REFRESH_SECONDS
        for raw in self._api.items(self._path):
            self.kept[_key(raw)] = self._read(raw)
            if time.monotonic() > due:
                events += self._events_if_any()
                due = time.monotonic() + REFRESH_SECONDS
        self._apply(events)

    def _events_if_any(self) -> list[_Event]:
        try:
            return self._next_events()
        except ApiError as error:
            if error.status != _EXPIRED:
                raise
            return []  # the next refresh meets that too

    def _next_events(self) -> list[_Event]:
        text = self._api.text(self._path, watch=1, resourceVersion=self._version, timeoutSeconds=1)
        events, version = [], self._version
        for event in map(json.loads, filter(None, text.split("\n"))):
            raw = event["object"]
            if event["type"] == "ERROR":
                message = f"The watch of {self._path} has ended: {raw.get('message')}."
                raise ApiError(message, "Run again.", raw.get("code") or 0)
            exists, version = event["type"] != "DELETED", int(raw["metadata"]["resourceVersion"])
            events.append((_key(raw), exists, self._read(raw) if exists else None))
        self._version = version
        return events

    def _apply(self, events: list[_Event]) -> None:
        for key, exists, kept in events:
            if exists:
                self.kept[key] = kept
            else:
                self.kept.pop(key, None)


def _key(raw: Json) -> _Key:
    return raw["metadata"].get("namespace") or "", raw["metadata"]["name"]
