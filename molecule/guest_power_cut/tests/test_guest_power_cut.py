"""On a real file system, where a power cut loses what was not synced."""

import hashlib

from tests.lab.evidence import STATIC
from tests.lab.faults import holds
from tests.lab.waiting import wait_until

DROP_IN = "/etc/kubernetes/kubelet.conf.d/99-nodeops-cpu-manager.conf"
STATE = "/var/lib/kubelet/cpu_manager_state"


def test_the_node_boots_after_a_cut_between_two_writes_and_the_same_command_finishes(site):
    guest, variables = site.node("guest"), {**STATIC, "cpu_manager_report_dir": site.directory}
    original = guest.read(holds.ENV_FILE)
    holds.install(guest)
    holds.arm(guest, "half_written")
    guest.run("sync")  # the lab's own files; the transaction must sync its own

    run = site.start_playbook("rollout", vars=variables)
    try:
        wait_until(lambda: holds.held_process(guest) or run.process.poll() is not None, "the step", 900, 2)
    finally:
        run.kill()
    assert holds.held_process(guest) and not guest.exists(STATE)
    guest.reboot()

    assert guest.unit()["NRestarts"] == "0"
    assert guest.live_config()["cpuManagerPolicy"] == "none"
    assert "cpuManagerPolicy: static" in guest.read(DROP_IN)
    assert guest.read(holds.ENV_FILE) == original
    assert holds.last_phase(guest) == "writing"

    result = site.playbook("rollout", vars=variables)

    live = guest.live_config()
    assert result.rc == 0 and not guest.is_cordoned()
    assert (live["cpuManagerPolicy"], live["maxPods"]) == ("static", 90)
    cut_off, finished = holds.records(guest)
    assert (cut_off["phase"], finished["phase"]) == ("superseded", "committed")
    backups = {entry["path"]: entry["before"] for entry in finished["files"]}
    assert backups == {DROP_IN: None, holds.ENV_FILE: hashlib.sha256(original.encode()).hexdigest()}
