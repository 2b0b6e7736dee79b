"""A second port for the lab's API server that a test can shut, as a single node's reboot does, for itself alone."""

import contextlib
import select
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator

from ... import places


class FrontDoor(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, is_shut: Callable[[], bool]) -> None:
        super().__init__((places.API_ADDRESS, 0), _Relay)
        self.is_shut = is_shut
        self.turned_away = 0
        self.url = f"https://{places.API_ADDRESS}:{self.server_address[1]}"


class _Relay(socketserver.BaseRequestHandler):
    server: FrontDoor

    def handle(self) -> None:
        with contextlib.suppress(OSError), socket.create_connection((places.API_ADDRESS, places.API_PORT)) as api:
            other = {self.request: api, api: self.request}
            while not self.server.is_shut():
                for ready in select.select(list(other), [], [], 0.2)[0]:
                    if not (data := ready.recv(65536)):
                        return
                    other[ready].sendall(data)
            self.server.turned_away += 1


@contextlib.contextmanager
def front_door(is_shut: Callable[[], bool]) -> Iterator[FrontDoor]:
    """Call it from inside the lab's network."""
    with FrontDoor(is_shut) as door:
        threading.Thread(target=door.serve_forever, daemon=True).start()
        try:
            yield door
        finally:
            door.shutdown()
