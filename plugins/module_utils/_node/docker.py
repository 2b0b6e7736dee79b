"""The Docker engine's API, over its socket. The client program may be missing, and cannot copy a container."""

from __future__ import absolute_import, division, print_function

import json
import struct

from . import processes
from .errors import NodeError
from .files import read_kernel_value

MYPY = False
if MYPY:
    from typing import Any

SOCKET = "/var/run/docker.sock"
_TIMEOUT_SECONDS = 120
_DAEMONS = ("dockerd", "dockerd-current")
_REMEDY = "Check the Docker engine on the node with `docker ps -a`, and run again."


def _http():
    # type: () -> Any
    """Imported late: it takes as long as the rest of a snapshot, and most nodes have no Docker."""
    try:
        from http import client
    except ImportError:
        import httplib as client  # type: ignore
    return client


def is_running():
    # type: () -> bool
    """Asked of /proc, because a connection would make systemd start an engine that is off."""
    return any(read_kernel_value("/proc/%d/comm" % pid) in _DAEMONS for pid in processes.all_pids())


def call(method, path, body=None, missing_ok=False):
    # type: (str, str, Any, bool) -> bytes | None
    """Without a version in the path, every engine answers in its own newest."""
    import socket

    http = _http()
    connection = http.HTTPConnection("docker")
    try:
        connection.sock = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        connection.sock.settimeout(_TIMEOUT_SECONDS)
        connection.sock.connect(SOCKET)
        content = None if body is None else json.dumps(body).encode("ascii")
        connection.request(method, str(path), content, {"Content-Type": "application/json"})
        response = connection.getresponse()
        answer = response.read()
    except (IOError, OSError, http.HTTPException) as error:
        reason = getattr(error, "strerror", None) or type(error).__name__
        raise NodeError("The Docker engine does not answer at %s: %s." % (SOCKET, reason), _REMEDY)
    finally:
        connection.close()
    if response.status == 404 and missing_ok:
        return None
    if response.status >= 400:
        raise NodeError("Docker refused %s %s: %s." % (method, path, _reason(answer, response.status)), _REMEDY)
    return answer


def _reason(answer, status):
    # type: (bytes, int) -> str
    try:
        return json.loads(answer.decode("utf-8"))["message"][:500].rstrip(".")
    except (ValueError, KeyError, TypeError):
        return "status %d" % status


def get(path):
    # type: (str) -> Any
    """None if there is no such thing."""
    answer = call("GET", path, missing_ok=True)
    return None if answer is None else json.loads(answer.decode("utf-8"))


def inspect(container):
    # type: (str) -> Any
    return get("/containers/%s/json" % container)


def containers():
    # type: () -> list[dict[str, Any]]
    """Stopped ones too, the newest first."""
    return get("/containers/json?all=1")


def standard_error(container, lines, since=None):
    # type: (dict[str, Any], int, float | None) -> str
    """The end of it. Empty where the logging driver cannot be read back."""
    path = "/containers/%s/logs?stderr=1&tail=%d&since=%d" % (container["Id"], lines, since or 0)
    try:
        stream = call("GET", path) or b""
    except NodeError:
        return ""
    return (stream if container["Config"].get("Tty") else without_frames(stream)).decode("utf-8", "replace")


def without_frames(stream):
    # type: (bytes) -> bytes
    """Each piece of output follows eight bytes, of which the last four give its length."""
    pieces = []
    offset = 0
    while offset + 8 <= len(stream):
        (length,) = struct.unpack(">I", stream[offset + 4 : offset + 8])
        pieces.append(stream[offset + 8 : offset + 8 + length])
        offset += 8 + length
    return b"".join(pieces)
