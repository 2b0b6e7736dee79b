"""HTTP to one API server: kept-alive connections, shared between threads."""

from __future__ import annotations

import base64
import gzip
import http.client
import os
import selectors
import socket
import ssl
import threading
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

CONNECT_TIMEOUT = 5


@dataclass(frozen=True)
class Endpoint:
    """Where the API server is and how we log in. `expires_at` (epoch seconds) says when to ask for a new one."""

    url: str = field(repr=False)
    tls: ssl.SSLContext | None = None
    authorization: str | None = field(default=None, repr=False)
    proxy: str | None = field(default=None, repr=False)
    server_name: str | None = None
    expires_at: float | None = None

    @property
    def address(self) -> str:
        """The URL without any password in it."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


@dataclass(frozen=True)
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes


def basic_authorization(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


class _Connection(http.client.HTTPConnection):
    """Does its own TLS, because a kubeconfig can name another server to verify than the one it dials."""

    def __init__(self, endpoint: Endpoint) -> None:
        server = urlsplit(endpoint.url)
        host, port = server.hostname or "", server.port or (443 if endpoint.tls else 80)
        self.default_port = 443 if endpoint.tls else 80
        self._tls = endpoint.tls
        self._server_name = endpoint.server_name or host
        if not endpoint.proxy:
            super().__init__(host, port, timeout=CONNECT_TIMEOUT)
            return
        proxy = urlsplit(endpoint.proxy)
        super().__init__(proxy.hostname or "", proxy.port or 80, timeout=CONNECT_TIMEOUT)
        headers = {}
        if proxy.username:
            headers["Proxy-Authorization"] = basic_authorization(unquote(proxy.username), unquote(proxy.password or ""))
        self.set_tunnel(host, port, headers)

    def connect(self) -> None:
        super().connect()
        if self._tls:
            self.sock = self._tls.wrap_socket(self.sock, server_hostname=self._server_name)


def _closed_by_peer(sock: socket.socket) -> bool:
    with selectors.DefaultSelector() as selector:
        selector.register(sock, selectors.EVENT_READ)
        return bool(selector.select(0))


class Transport:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._prefix = urlsplit(endpoint.url).path.rstrip("/")
        self._idle: list[_Connection] = []
        self._pid = os.getpid()
        self._guard = threading.Lock()

    def send(self, method: str, target: str, body: bytes | None, headers: dict[str, str], timeout: float) -> Response:
        headers = {**headers, "Accept-Encoding": "gzip"}
        if self.endpoint.authorization:
            headers["Authorization"] = self.endpoint.authorization
        connection = self._idle_connection() or _Connection(self.endpoint)
        try:
            if connection.sock is None:
                connection.connect()
            connection.sock.settimeout(timeout)
            connection.request(method, self._prefix + target, body, headers)
            answer = connection.getresponse()
            content = answer.read()
        except BaseException:
            connection.close()
            raise
        if not answer.will_close:
            with self._guard:
                self._idle.append(connection)
        if answer.headers.get("Content-Encoding") == "gzip":
            content = gzip.decompress(content)
        return Response(answer.status, answer.headers, content)

    def _idle_connection(self) -> _Connection | None:
        with self._guard:
            if self._pid != os.getpid():  # A forked child must not speak on its parent's TLS sessions.
                self._idle, self._pid = [], os.getpid()
            while self._idle:
                connection = self._idle.pop()
                if not _closed_by_peer(connection.sock):
                    return connection
                connection.close()
        return None
