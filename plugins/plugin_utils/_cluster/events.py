"""Events on a Node, as `kubectl describe node` shows them."""

from __future__ import annotations

import secrets

from .client import AGENT, ApiClient
from .objects import namespaced, timestamp

NAMESPACE = "default"  # where the Events of objects without a namespace are kept
_LONGEST_MESSAGE = 1000
_LONGEST_PREFIX = 200


def record_event(api: ApiClient, node: str, reason: str, message: str, is_warning: bool = False) -> None:
    now = timestamp(api.now())
    event = {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": f"{node[:_LONGEST_PREFIX].rstrip('.-')}.{secrets.token_hex(8)}"},
        # kubectl looks for a Node's Events by its name in place of its UID, as the kubelet writes them.
        "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": node, "uid": node},
        "reason": reason,
        "message": message[:_LONGEST_MESSAGE],
        "type": "Warning" if is_warning else "Normal",
        "source": {"component": AGENT},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    api.create(namespaced(NAMESPACE, "events"), event)
