"""A power cut in each phase of a transaction that isolates the host, moves it to other CPUs or releases it."""

import pytest

from tests.lab.evidence import report_of, statuses
from tests.lab.faults import holds
from tests.lab.host_census import MASKS, on_cpus, our_files
from tests.lab.waiting import wait_until

# Each starts from what the one before has left: the step, its phase, the reserved CPUs, and whether to isolate.
CUTS = [
    ("releasing", "rolling_back", [0, 1], True),
    ("some_files_staged", "queued", [0], True),
    ("prepared", "prepared", [0, 1], True),
    ("stopped", "stopping", [0, 1], False),
    ("some_files_written", "writing", [2, 3], True),
    ("moving_interrupts", "writing", [0, 1], True),
    ("written", "starting", [0, 1], False),
]


@pytest.fixture(scope="module")
def guest(site):
    guest = site.node("guest")
    guest.run("systemctl enable --now irqbalance")
    holds.install(guest)
    return guest


@pytest.mark.parametrize(("step", "phase", "reserved", "isolate"), CUTS)
def test_the_node_boots_and_the_same_command_converges(site, guest, step, phase, reserved, isolate):
    cpus = ",".join(map(str, reserved))
    variables = {"cpu_manager_policy": "static", "cpu_manager_reserved_cpus": cpus, "cpu_manager_isolate": isolate}
    holds.arm(guest, step)
    guest.run("sync")  # the lab's own files; the transaction must sync its own

    run = site.start_playbook("rollout", vars=variables)
    try:
        wait_until(lambda: holds.held_process(guest) or run.process.poll() is not None, "the step", 900, 2)
    finally:
        run.kill()
    assert holds.held_process(guest)
    guest.reboot()

    assert holds.last_phase(guest) == phase
    assert guest.unit()["NRestarts"] == "0"
    result = site.playbook("rollout", vars={**variables, "cpu_manager_take_over_lock": True})

    assert result.rc == 0 and statuses(report_of(result)) == {"guest": "changed"} and not guest.is_cordoned()
    census = on_cpus(guest, *(set(range(4)) - set(reserved)))
    if isolate:
        assert census.is_quiet, census
    else:
        assert "systemd" in census.threads and len(census.masks) == MASKS and not our_files(guest)
    assert guest.unit("irqbalance")["ActiveState"] == "active"
    assert not guest.run("find /etc -name '.*.nodeops-*'").stdout
