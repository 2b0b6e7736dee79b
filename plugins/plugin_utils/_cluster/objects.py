"""What all API objects share: paths, times and conditions."""

from __future__ import annotations

from datetime import datetime, timezone
from urllib.parse import quote

from .client import Json

_TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"


def namespaced(namespace: str, resource: str, name: str | None = None, api: str = "/api/v1") -> str:
    path = f"{api}/namespaces/{quote(namespace, safe='')}/{resource}"
    return path if name is None else f"{path}/{quote(name, safe='')}"


def full_name(item: Json) -> str:
    return f"{item['metadata'].get('namespace', 'default')}/{item['metadata']['name']}"


def uid_of(item: Json) -> str:
    return item["metadata"].get("uid", "")


def annotations_of(item: Json) -> dict[str, str]:
    return item["metadata"].get("annotations") or {}


def labels_of(item: Json) -> dict[str, str]:
    return item["metadata"].get("labels") or {}


def status_of(item: Json) -> Json:
    return item.get("status") or {}


def condition(item: Json, kind: str) -> Json:
    """The condition of that type, or an empty one."""
    return next((each for each in status_of(item).get("conditions") or () if each.get("type") == kind), {})


def epoch(stamp: str | None) -> float | None:
    return datetime.strptime(stamp, _TIME_FORMAT).replace(tzinfo=timezone.utc).timestamp() if stamp else None


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).strftime(_TIME_FORMAT)
