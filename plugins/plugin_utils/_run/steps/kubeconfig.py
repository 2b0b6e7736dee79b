"""Fetching the kubeconfig from an inventory host. It is kept for this run only."""

from __future__ import annotations

import base64
import posixpath
from typing import Any
from urllib.parse import urlsplit

from ..._cluster.connection import BAD_CONNECTION
from ..._common.errors import CpuManagerError
from ..._fleet.context import Context
from ..._formats.documents import load_map
from ..._node import calls

_USUAL_PATHS = (
    "/etc/kubernetes/admin.conf",
    "/etc/rancher/rke2/rke2.yaml",
    "/etc/rancher/k3s/k3s.yaml",
    "/etc/origin/master/admin.kubeconfig",
    "~/.kube/config",
)
_FILE_KEYS = ("certificate-authority", "client-certificate", "client-key")


def fetch(context: Context) -> None:
    source, given = context.variables.kubeconfig_host, context.variables.kubeconfig
    if not source or (context.halted and not context.hosts("surveyed", "unchanged")):
        return
    if given is not None and not isinstance(given, str):
        raise CpuManagerError("With cpu_manager_kubeconfig_host, cpu_manager_kubeconfig must be a path.", "Keep one.")
    try:
        path, text = _first_file(context, (given,) if given else _USUAL_PATHS)
        kubeconfig = load_map(text, path)
        for section in _sections(kubeconfig):
            _make_portable(context, section, path)
    except CpuManagerError as error:
        raise CpuManagerError(f"The kubeconfig on {source}: {error.message}", error.remedy, error.code) from None
    context.world.store.save("kubeconfig", kubeconfig)


def _first_file(context: Context, paths: tuple[str, ...]) -> tuple[str, str]:
    for path in paths:
        text = calls.read_file(context.task, path)["text"]
        if text is not None:
            return path, text
    raise CpuManagerError(
        f"there is no {' or '.join(paths)}.", "Give its path in cpu_manager_kubeconfig.", BAD_CONNECTION
    )


def _sections(kubeconfig: dict[str, Any]) -> list[dict[str, Any]]:
    found = [
        entry.get(kind)
        for kind in ("cluster", "user")
        for entry in kubeconfig.get(f"{kind}s") or ()
        if isinstance(entry, dict)
    ]
    return [section for section in found if isinstance(section, dict)]


def _make_portable(context: Context, section: dict[str, Any], path: str) -> None:
    """Its paths, programs and loopback address mean that host's, and must never be taken for the controller's."""
    if "exec" in section or "auth-provider" in section:
        raise CpuManagerError(
            "it logs in by running a program, which we do not take from another host.",
            "Use a kubeconfig on the controller, or K8S_AUTH_*.",
            BAD_CONNECTION,
        )
    for key in (*_FILE_KEYS, "tokenFile"):
        if key in section:
            __, text = _first_file(context, (posixpath.join(posixpath.dirname(path), str(section.pop(key))),))
            if key == "tokenFile":
                section["token"] = text.strip()
            else:
                section[f"{key}-data"] = base64.b64encode(text.encode()).decode()
    server = urlsplit(str(section.get("server", "")))
    if server.hostname in ("localhost", "127.0.0.1", "::1") and not context.variables.api_server:
        raise CpuManagerError(
            f"its server is {server.hostname}, which only that host can reach.",
            "Give the address that the controller can reach in cpu_manager_api_server.",
            BAD_CONNECTION,
        )
