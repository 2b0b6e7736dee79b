"""The faults. Each lasts as long as its context."""

import contextlib
import select
import socket
import socketserver
import threading
from collections.abc import Iterator

from .. import places
from ..node import Node
from . import holds

# What sshd has started: the sessions, sudo and Ansible's module.
_CUT_SESSIONS = """
below() { for child in $(pgrep -P "$1"); do echo "$child"; below "$child"; done; }
sessions=$(below "$(systemctl show -p MainPID --value ssh)")
systemctl stop ssh
kill -KILL $sessions || true
"""


@contextlib.contextmanager
def ssh_cut(node: Node) -> Iterator[None]:
    node.run(_CUT_SESSIONS)
    try:
        yield
    finally:
        node.run("systemctl start ssh")


@contextlib.contextmanager
def transaction_killed(node: Node) -> Iterator[None]:
    node.run(f"kill -KILL {holds.held_process(node)}")
    yield


@contextlib.contextmanager
def both_killed(node: Node) -> Iterator[None]:
    """With the controller dead and its module too, nobody is left to roll the transaction back."""
    with ssh_cut(node), transaction_killed(node):
        yield


@contextlib.contextmanager
def power_cut(node: Node) -> Iterator[None]:
    node.reboot(wait=False)
    yield


@contextlib.contextmanager
def disk_full(node: Node) -> Iterator[None]:
    with node.disk_full("/"), node.disk_full("/var/lib"):
        yield


def read_only(node: Node) -> contextlib.AbstractContextManager[None]:
    return node.read_only(holds.ENV_FILE)


@contextlib.contextmanager
def kubelet_fails(node: Node) -> Iterator[None]:
    """It had started well. It dies, and does not start again with the new settings."""
    holds.refuse_new_settings(node)
    node.run("systemctl kill --signal=KILL --kill-who=main kubelet")
    yield


ON_A_NODE = {
    fault.__name__: fault
    for fault in (ssh_cut, transaction_killed, both_killed, power_cut, disk_full, read_only, kubelet_fails)
}


class ApiPath(socketserver.ThreadingTCPServer):
    """Passes connections on to the lab's API server. Cutting it leaves the server to kubelets and other sites."""

    daemon_threads = True
    is_cut = False

    def __init__(self) -> None:
        super().__init__((places.API_ADDRESS, 0), socketserver.BaseRequestHandler)
        self.url = f"https://{places.API_ADDRESS}:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, request: socket.socket, client_address: object) -> None:
        with contextlib.suppress(OSError), socket.create_connection((places.API_ADDRESS, places.API_PORT)) as upstream:
            other = {request: upstream, upstream: request}
            while not self.is_cut:
                for side in select.select(list(other), [], [], 0.2)[0]:
                    data = side.recv(65536)
                    if not data or self.is_cut:
                        return
                    other[side].sendall(data)

    @contextlib.contextmanager
    def cut(self) -> Iterator[None]:
        self.is_cut = True
        try:
            yield
        finally:
            self.is_cut = False
