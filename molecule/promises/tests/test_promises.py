"""Today's code under the AWX playbooks of 0.1.0, unchanged, and after runs that 0.1.0 left cut off.

Each test goes on from where the one before left the nodes.
"""

import pytest

from tests.lab.evidence import STATIC, report_of, statuses
from tests.lab.faults import holds
from tests.lab.faults.rounds import LOCK
from tests.lab.waiting import wait_until
from tests.promises.recordings import recording
from tests.promises.surface import breaks
from tools.public_surface import json_fields
from tools.release_export import export

RELEASE, COMMIT = "0.1.0", "7a72b1c"
STATE = "/var/lib/kubelet/cpu_manager_state"
IN_PROGRESS, REBOOTED = "cpu-manager.nodeops/in-progress", "cpu-manager.nodeops/rebooted"
# Task names of 0.1.0, which stay what they are whatever becomes of today's.
AFTER_APPLY, BEFORE_UNCORDON = "Verify the kubelet and its pods", "Uncordon and wait for the displaced pods"
CONFIGURATION = "find /etc/default /etc/kubernetes /var/lib/kubelet/config.yaml -type f | sort | xargs sha256sum"


class OldPlaybooks:
    def __init__(self, site, directory):
        self.site, self.directory = site, directory
        self.project = export(COMMIT, directory) / "examples/awx/project"

    def with_todays_code(self, name, **variables):
        """Returns the report of a run that must succeed."""
        result = self.site.playbook(self.project / f"{name}.yml", vars=variables)
        assert result.rc == 0
        return report_of(result)

    def killed_with_old_code(self, name, before_task, **variables):
        held = self.directory / f"{name}-held"
        environment = {**holds.environment("applied", held), "LAB_HOLD_TASK": before_task}
        environment["ANSIBLE_COLLECTIONS_PATH"] = str(self.directory)
        run = self.site.start_playbook(self.project / f"{name}.yml", vars=variables, env=environment)
        wait_until(lambda: held.exists() or run.process.poll() is not None, "the hold", 300)
        run.kill()
        assert held.exists(), "the run ended before it was held"


@pytest.fixture(scope="module")
def old(site, tmp_path_factory):
    return OldPlaybooks(site, tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module", autouse=True)
def original_files(site):
    return [node.run(CONFIGURATION).stdout for node in site.nodes]


def annotations(node):
    return node.object()["metadata"].get("annotations", {})


def assert_released(site):
    assert not site.get("configmap", LOCK)
    for node in site.nodes:
        assert not node.is_cordoned() and not {IN_PROGRESS, REBOOTED} & annotations(node).keys()


def assert_has_the_keys_of(name, report):
    recorded = dict(json_fields(recording(RELEASE, name), ""))
    # What these hold depends on the run.
    free = (".settings.", ".requested.", ".findings[].")
    promised = {key: facts for key, facts in recorded.items() if not any(part in key for part in free)}
    assert breaks(promised, dict(json_fields(report, ""))) == []


def test_audit(old):
    report = old.with_todays_code("audit", **STATIC)

    assert statuses(report) == {"w1": "audited", "w2": "audited"}
    assert_has_the_keys_of("report_audit", report)


def test_a_rollout_that_the_release_left_cut_off_is_resumed(site, old):
    old.killed_with_old_code("rollout", AFTER_APPLY, **STATIC)
    (changed,) = (node for node in site.nodes if node.is_cordoned())
    assert IN_PROGRESS in annotations(changed) and site.get("configmap", LOCK)
    kubelet = changed.unit()["MainPID"]

    report = old.with_todays_code("rollout", **STATIC)

    assert_released(site)
    assert changed.unit()["MainPID"] == kubelet
    assert [node.live_config()["cpuManagerPolicy"] for node in site.nodes] == ["static", "static"]
    # Only the group_vars beside the playbooks ask for this.
    assert [node.live_config()["topologyManagerPolicy"] for node in site.nodes] == ["none", "single-numa-node"]
    assert_has_the_keys_of("report_rollout", report)


def test_rollback_undoes_the_releases_change_and_todays(site, old, original_files):
    old.with_todays_code("rollback")

    assert_released(site)
    assert [node.run(CONFIGURATION).stdout for node in site.nodes] == original_files
    for node in site.nodes:
        assert node.live_config()["cpuManagerPolicy"] == node.cpu_manager_state()["policyName"] == "none"


def test_repair(site, old):
    w1 = site.node("w1")
    w1.run(f"systemctl stop kubelet && echo '{{' >{STATE} && systemctl start kubelet")
    wait_until(lambda: "could not restore state" in w1.journal(lines=200), "the kubelet to fail")

    assert statuses(old.with_todays_code("repair", cpu_manager_hosts="w1")) == {"w1": "repaired"}
    assert w1.cpu_manager_state()["policyName"] == w1.live_config()["cpuManagerPolicy"] == "none"


def test_reboot_passes_over_the_node_that_the_release_has_rebooted(site, old):
    request = {**STATIC, "cpu_manager_allow_reboot": True}
    old.killed_with_old_code("reboot", BEFORE_UNCORDON, **request)
    marked = [REBOOTED in annotations(node) for node in site.nodes]
    assert sorted(marked) == [False, True]
    boot_ids = [node.boot_id() for node in site.nodes]

    old.with_todays_code("reboot", **request)

    assert_released(site)
    assert [node.boot_id() == before for node, before in zip(site.nodes, boot_ids, strict=True)] == marked
    assert [node.live_config()["cpuManagerPolicy"] for node in site.nodes] == ["static", "static"]
