"""A control plane that belongs to one site, beside the lab's and on ports of its own. It ends with the site.

`python -m tests.lab.own_plane TICKET [VERSION]` runs it. Without a version it is only etcd, which nodes can reach.
"""

import json
import sys
import time
from pathlib import Path

from . import control_plane, linux, parts, places, tickets
from .errors import LabError
from .waiting import wait_until

FIRST_PORT = 20000


def place(ticket: tickets.Ticket) -> places.Plane:
    port = FIRST_PORT + 10 * ticket.subnet
    return places.Plane(places.CLUSTER / f"site-{ticket.number}", port, port + 1)


def version(ticket: tickets.Ticket) -> str | None:
    """None if the site has no API server of its own."""
    record = place(ticket).directory / "started"
    return json.loads(record.read_text()) if record.exists() else None


def start(ticket: tickets.Ticket, kubernetes: str) -> None:
    control_plane.binaries(kubernetes)  # nothing can be fetched in the lab's network
    _start(ticket, kubernetes)


def start_etcd(ticket: tickets.Ticket) -> str:
    """For an API server that runs on a node. Returns its URL."""
    _start(ticket)
    return f"http://{places.API_ADDRESS}:{place(ticket).etcd_port}"


def _start(ticket: tickets.Ticket, *arguments: str) -> None:
    directory = place(ticket).directory
    directory.mkdir()
    errors = directory / "errors.log"
    with linux.in_network(places.network()), errors.open("w") as output:
        tickets.detach([__name__, ticket.path, *arguments], output)
    wait_until(lambda: (directory / "started").exists() or errors.read_text(), "the site's control plane", 180, 0.1)
    if not (directory / "started").exists():
        wait_until(lambda: not linux.is_held(directory / "running"), "the site's control plane to end")
        raise LabError(f"The site's control plane did not start:\n{errors.read_text()}")


def main(ticket_path: str, kubernetes: str | None = None) -> None:
    ticket = tickets.Ticket(**json.loads(Path(ticket_path).read_text()))
    own = place(ticket)
    linux.hold_for_life(own.directory / "running")
    linux.private_mounts()
    if kubernetes:
        commands = control_plane.commands(own, kubernetes)
    else:
        commands = {"etcd": [parts.etcd(), *control_plane.etcd_flags(own, places.API_ADDRESS).split()]}
    plane = control_plane.ControlPlane(own, commands)
    try:
        plane.start()
        pending = own.directory / "started.new"
        pending.write_text(json.dumps(kubernetes))
        pending.rename(own.directory / "started")
        while linux.is_held(ticket.path):
            plane.tend()
            time.sleep(0.15)
    finally:
        plane.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
