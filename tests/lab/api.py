"""A small client for the lab's API server, independent of the collection's own."""

import errno
import http.client
import json
import socket
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from . import linux, places
from .errors import LabError


class ApiError(LabError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Api:
    def __init__(self, network: Path, port: int = places.API_PORT) -> None:
        self._network, self._port = network, port
        self._tls = ssl.create_default_context(cafile=places.CLUSTER / "ca.crt")
        self._token = places.token("lab")
        self._resources: dict[str, tuple[str, dict]] = {}

    def request(self, method: str, path: str, body: Any = None, content: str = "json", **query: str | None) -> Any:
        """The answer as JSON, or as text if it is not JSON. `content` is the body's type, after `application/`."""
        parameters = urlencode({name: value for name, value in query.items() if value})
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": f"application/{content}"}
        connection = http.client.HTTPSConnection(places.API_ADDRESS, self._port, timeout=60, context=self._tls)
        try:
            with linux.in_network(self._network):
                connection.connect()
            url = f"{path}?{parameters}" if parameters else path
            connection.request(method, url, None if body is None else json.dumps(body), headers)
            response = connection.getresponse()
            text = response.read().decode()
        finally:
            connection.close()
        if response.status >= 400:
            raise ApiError(response.status, f"{method} {path}: {response.status} {text[:2000]}")
        return json.loads(text) if "json" in response.getheader("Content-Type", "") else text

    def is_ready(self) -> bool:
        try:
            return self.request("GET", "/readyz") == "ok"
        except (OSError, ApiError):
            return False

    def is_gone(self) -> bool:
        """Nothing listens. A server that is overloaded or dying is not ready, but still takes connections."""
        with linux.in_network(self._network), socket.socket() as probe:
            probe.settimeout(5)
            return probe.connect_ex((places.API_ADDRESS, self._port)) == errno.ECONNREFUSED

    def path(self, kind: str, namespace: str | None = None, name: str | None = None) -> str:
        """`kind` is a kind, a plural or a short name. The namespace is ignored where the kind has none."""
        if kind.lower() not in self._resources:
            self._discover(kind.lower())
        prefix, resource = self._resources[kind.lower()]
        scope = f"namespaces/{namespace}" if namespace and resource["namespaced"] else None
        return "/".join(filter(None, (prefix, scope, resource["name"], name)))

    def _discover(self, kind: str) -> None:
        groups = self.request("GET", "/apis")["groups"]
        for prefix in ["/api/v1", *(f"/apis/{group['preferredVersion']['groupVersion']}" for group in groups)]:
            for resource in self.request("GET", prefix)["resources"]:
                if "/" not in resource["name"]:
                    for name in (resource["kind"].lower(), resource["name"], *resource.get("shortNames", ())):
                        self._resources.setdefault(name, (prefix, resource))
            if kind in self._resources:
                return
        raise LabError(f"The API server has no kind {kind!r}.")
