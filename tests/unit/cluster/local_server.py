"""Servers on loopback, for answers that a real API server does not give on demand. They are stand-ins."""

import contextlib
import json
import select
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

from tests.lab import certificates

CUT_OFF = object()


def kubeconfig(name="a", user=None, **cluster):
    return {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": {"server": f"https://{name}.invalid:6443", **cluster}}],
        "users": [{"name": name, "user": user or {"token": "s3cret-token"}}],
    }


def status(code, headers=None, **fields):
    return code, {"kind": "Status", "code": code, "message": "no", **fields}, headers or {}


def authority(directory):
    """Writes a CA into `directory`, and returns the path of its certificate."""
    for name, pem in zip(("ca.crt", "ca.key"), certificates.issue("ca"), strict=True):
        (directory / name).write_bytes(pem)
    return str(directory / "ca.crt")


def server_tls(directory, address="127.0.0.1"):
    (directory / "server.pem").write_bytes(b"".join(certificates.issue("it", address=address, authority=directory)))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(directory / "server.pem")
    context.load_verify_locations(directory / "ca.crt")
    context.verify_mode = ssl.CERT_OPTIONAL
    return context


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):  # Clients refuse our certificate, or give up.
            super().handle()

    def _record(self):
        request = SimpleNamespace(
            method=self.command,
            target=self.path,
            query=dict(parse_qsl(urlsplit(self.path).query)),
            headers=self.headers,
            body=self.rfile.read(int(self.headers.get("Content-Length", 0))).decode(),
            port=self.client_address[1],
            certificate=self.connection.getpeercert() if isinstance(self.connection, ssl.SSLSocket) else None,
        )
        self.server.requests.append(request)
        return request

    def do_GET(self):
        answer = self.server.answer(self._record())
        if answer is CUT_OFF:
            self.close_connection = True
            return
        code, body, headers = answer if isinstance(answer, tuple) else (200, answer, {})
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(code)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def do_CONNECT(self):
        self._record()
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self._relay()

    def _relay(self):
        """To the one server that this proxy was given, whatever the client asked for."""
        self.close_connection = True
        with contextlib.suppress(OSError), socket.create_connection(self.server.upstream.server_address) as upstream:
            other = {self.connection: upstream, upstream: self.connection}
            while data := (side := select.select(list(other), [], [])[0][0]).recv(65536):
                other[side].sendall(data)

    def log_message(self, *arguments):
        pass


class _Socks5(_Handler):
    """RFC 1928, without authentication and for a host name only."""

    def handle(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\x05\x00")
        self.server.requests.append(self.rfile.read(self.rfile.read(5)[4] + 2)[:-2].decode())
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        self._relay()


@contextlib.contextmanager
def serving(*answers, tls=None, upstream=None, socks=False):
    """Gives `answers` in turn, and then repeats the last. Each is a body, (code, body, headers), or a function."""
    left = list(answers or [{}])

    def answer(request):
        given = left.pop(0) if len(left) > 1 else left[0]
        return given(request) if callable(given) else given

    with ThreadingHTTPServer(("127.0.0.1", 0), _Socks5 if socks else _Handler, bind_and_activate=False) as server:
        server.request_queue_size = 64
        server.server_bind()
        server.server_activate()
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        server.answer, server.requests, server.upstream = answer, [], upstream
        server.url = f"{'https' if tls else 'socks5' if socks else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.005]).start()
        try:
            yield server
        finally:
            server.shutdown()
