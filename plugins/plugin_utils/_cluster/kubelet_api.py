"""Asking a kubelet itself, through the API server's node proxy."""

from __future__ import annotations

from .client import ApiClient, ApiError, ApiUnreachable, Json
from .nodes import node_path

# Answers of the node proxy that waiting will not change: no permission, or the kubelet's debugging handlers are off.
CLOSED = (401, 403, 404, 405)
NO_ANSWER = 504


def ask_kubelet(api: ApiClient, name: str, path: str) -> Json | ApiError:
    """The kubelet's own answer through the API server, or why there is none."""
    try:
        return api.get(f"{node_path(name)}/proxy/{path}")
    except ApiUnreachable:
        # A kubelet behind a firewall makes the request time out although the API server is there.
        api.get(node_path(name))
        return ApiError("the kubelet does not answer the API server", "", NO_ANSWER)
    except ApiError as error:
        return error


def live_settings(api: ApiClient, name: str) -> Json | None:
    """The running kubelet's whole configuration, or None if it cannot be asked."""
    answer = ask_kubelet(api, name, "configz")
    return None if isinstance(answer, ApiError) else answer.get("kubeletconfig")
