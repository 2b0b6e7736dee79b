"""The queue for the one lab. A ticket is a file that its owner keeps locked for as long as it needs the lab."""

import contextlib
import fcntl
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from . import control_plane, linux, parts, places
from .errors import LabError

MAX_SITES = 3


@dataclass(frozen=True)
class Ticket:
    number: int
    site: str  # empty for a ticket that only keeps the lab running
    subnet: int
    alone: bool
    guest: bool = False  # it will start a guest, and the machine has room for one

    @property
    def path(self) -> Path:
        return places.QUEUE / str(self.number)

    @property
    def directory(self) -> Path:
        return places.SITES / self.site

    @property
    def namespace(self) -> str:
        """Never the same twice, so that nobody waits for the last one to be deleted."""
        return f"{self.site}-{self.number % 100_000}"

    def waits_for(self, queue: list["Ticket"]) -> list[str]:
        """The sites that keep this one from opening: first come, first served."""
        ahead = [other for other in queue if other.site and other.number < self.number]
        blocked = self.alone or len(ahead) >= MAX_SITES
        blocked |= any(other.alone or other.site == self.site or (other.guest and self.guest) for other in ahead)
        return [other.site for other in ahead] if self.site and blocked else []


@contextlib.contextmanager
def locked_queue() -> Iterator[list[Ticket]]:
    """The tickets, which nobody else changes meanwhile."""
    with open("/run/nodeops-lab.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        tickets = [Ticket(**json.loads(text)) for path in places.QUEUE.glob("*") if (text := path.read_text())]
        yield sorted(tickets, key=lambda ticket: ticket.number)


@contextlib.contextmanager
def visit(site: str = "", alone: bool = False, guest: bool = False) -> Iterator[Ticket]:
    """Wait for a turn in the lab, starting it if nobody has."""
    parts.check_host()
    control_plane.binaries()
    with locked_queue() as queue:
        places.QUEUE.mkdir(parents=True, exist_ok=True)
        places.RUN.chmod(0o755)
        subnet = min(set(places.SUBNETS) - {other.subnet for other in queue})
        number = max([int(time.time() * 10), *(other.number + 1 for other in queue)])
        ticket = Ticket(number, site, subnet, alone, guest)
        held = ticket.path.open("w")
        fcntl.flock(held, fcntl.LOCK_EX)
        print(json.dumps(asdict(ticket)), file=held, flush=True)
        if not linux.is_held(places.KEEPER_LOCK):
            _start_keeper()
    try:
        _wait_for_turn(ticket)
        yield ticket
    finally:
        fcntl.flock(held, fcntl.LOCK_UN)
        held.close()
        _wait_for_clean_up(ticket)


def _start_keeper() -> None:
    places.KEEPER_PID.unlink(missing_ok=True)
    with places.KEEPER_LOCK.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # The keeper inherits the lock, and writes its complaints into the same file.
        detach(["tests.lab.keeper"], lock)


def detach(module_and_arguments: list, output) -> None:
    """Run a module of the lab in a process that is not ours to wait for, and that signals to our group miss."""
    command = ["setsid", "--fork", sys.executable, "-m", *module_and_arguments]
    subprocess.run(command, cwd=places.CHECKOUT, stdin=subprocess.DEVNULL, stdout=output, stderr=output, check=True)


def _wait_for_turn(ticket: Ticket) -> None:
    announced: list[str] = []
    while True:
        with locked_queue() as queue:
            if not linux.is_held(places.KEEPER_LOCK):
                raise LabError(f"The lab's keeper has ended. {places.KEEPER_LOCK.read_text()}")
            ahead = ticket.waits_for(queue)
        if not ahead and places.KEEPER_PID.exists():
            return
        if ahead and ahead != announced:
            announced = ahead
            os.write(2, f"lab: site {ticket.site} waits its turn behind {', '.join(ahead)}\n".encode())
        time.sleep(0.2)


def _wait_for_clean_up(ticket: Ticket) -> None:
    while linux.is_held(places.KEEPER_LOCK):
        with locked_queue() as queue:
            if ticket not in queue:
                return
        time.sleep(0.1)
