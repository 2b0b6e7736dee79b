"""Sites come and go cleanly. These open sites of their own, so they cannot be a scenario."""

import contextlib
import subprocess
import sys
from pathlib import Path

import pytest

from tests.lab import linux, places, tickets, workloads
from tests.lab.api import Api, ApiError
from tests.lab.site import Site
from tests.lab.tickets import Ticket
from tests.lab.waiting import wait_until

USER = """
from tests.lab import workloads
from tests.lab.site import Site

with Site("doomed") as site:
    site.add_nodes("w1")
    site.apply(workloads.deployment("web"), wait=True)
    site.playbook([{"hosts": "all", "gather_facts": False, "tasks": [{"ping": None}]}])
    print("open", flush=True)
    input()
"""


def processes_in(namespace: Path) -> set[Path]:
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "ns" / namespace.name).samefile(namespace):
                found.add(process)
    return found


def is_running(process: Path) -> bool:
    try:
        return bool((process / "cmdline").read_bytes())
    except OSError:
        return False


@contextlib.contextmanager
def user_who_is_killed():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", USER], cwd=places.CHECKOUT, text=True, **pipes) as user:
        assert "open\n" in user.stdout
        try:
            yield Site.open(places.SITES / "doomed")
        finally:
            user.kill()


def processes_of(site: Site) -> set[Path]:
    init = (site.node("w1").directory / "init.pid").read_text()
    processes = processes_in(Path(f"/proc/{init}/ns/user"))
    assert {"kubelet\n", "containerd\n", "sleep\n"} <= {(process / "comm").read_text() for process in processes}
    return processes


def test_killed_user_leaves_nothing_in_a_lab_that_goes_on():
    with tickets.visit():
        with user_who_is_killed() as site:
            processes = processes_of(site)
        wait_until(lambda: not site.ticket.path.exists())
        assert not site.directory.exists()
        assert not any(map(is_running, processes))
        assert site.get("nodes") == site.pods() == []
        wait_until(lambda: not site.get("namespace", site.namespace))


def test_killed_last_user_takes_the_lab_along():
    with user_who_is_killed() as site:
        processes = processes_of(site) | processes_in(places.network())
    wait_until(lambda: not site.ticket.path.exists())
    with tickets.locked_queue() as queue:
        if queue:
            pytest.skip("somebody else is using the lab")
        assert not places.RUN.exists()
    wait_until(lambda: not any(map(is_running, processes)))


def test_api_server_stops_and_comes_back_with_its_data(monkeypatch):
    with Site("outage", alone=True) as site:
        site.apply(workloads.budget("web", 1))
        with monkeypatch.context() as patched:
            patched.setattr(site.api, "is_ready", lambda: False)  # as one is that is overloaded or dying
            site.stop_api()
        with pytest.raises(ConnectionRefusedError):
            site.get("pdb")
        site.start_api()
        assert site.get("pdb", "web")
    assert not linux.is_held(site.ticket.path)


def test_a_control_plane_of_a_sites_own_is_apart_from_the_labs_and_ends_with_the_site():
    with tickets.visit():
        shared = Api(places.network())
        with Site("own-plane", kubernetes="1.21.2") as site:
            assert Site.open(site.directory).api.request("GET", "/version")["minor"] == "21"
            with pytest.raises(ApiError, match="404"):
                shared.request("GET", f"/api/v1/namespaces/{site.namespace}")
        wait_until(site.api.is_gone)


@pytest.mark.parametrize(
    ("names", "open_now"),
    [("a b c d", "a b c"), ("a ALONE b", "a"), ("ALONE a", "ALONE"), ("a a b", "a b"), ("- ALONE -", "- ALONE -")],
)
def test_who_gets_a_turn(names, open_now):
    queue = [Ticket(number, name.strip("-"), number, name.isupper()) for number, name in enumerate(names.split())]
    assert [ticket.site or "-" for ticket in queue if not ticket.waits_for(queue)] == open_now.split()


def test_guests_take_turns_and_leave_room_for_sandboxes():
    queue = [Ticket(0, "a", 0, False, guest=True), Ticket(1, "b", 1, False, guest=True), Ticket(2, "c", 2, False)]
    assert [ticket.waits_for(queue) == [] for ticket in queue] == [True, False, True]
