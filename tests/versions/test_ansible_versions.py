"""The unit tests and a rollout on each supported line of ansible-core."""

import subprocess

import pytest

from tests.lab import controllers, small_cluster, workloads
from tests.lab.evidence import STATIC, findings, report_of
from tests.lab.places import CHECKOUT
from tests.lab.site import Site

pytestmark = pytest.mark.parametrize("version", ["2.16", "2.19", "newest"])


def test_the_unit_tests_pass(version):
    bin_dir = controllers.bin_dir(version)
    command = [bin_dir / "python", "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/unit"]
    ours = "-Werror::DeprecationWarning:ansible_collections"
    environment = {"PATH": f"{bin_dir}:/usr/bin:/bin", "LANG": "C.UTF-8"}
    assert subprocess.run([*command, ours], cwd=CHECKOUT, env=environment, stdin=subprocess.DEVNULL).returncode == 0


def test_a_rollout_converges_without_a_warning(version):
    bin_dir = controllers.bin_dir(version)
    with Site("versions") as site:
        nodes = site.add_nodes("w1", "w2")
        site.apply(workloads.deployment("web", 2), workloads.budget("web", min_available=1), wait=True)
        variables = {**STATIC, "cpu_manager_hosts": "workers"}
        first, second = (site.playbook("rollout", "--diff", vars=variables, bin_dir=bin_dir) for _ in range(2))
        assert (first.rc, second.rc, second.changed) == (0, 0, 0)
        assert [node.cpu_manager_state()["policyName"] for node in nodes] == ["static", "static"]
        assert "WARNING]" not in first.output + second.output


def test_the_watcher_answers_the_check_before_a_wave(version, tmp_path):
    """It is a new interpreter, which must find the collection and log in without Ansible."""
    bin_dir, lists = controllers.bin_dir(version), tmp_path / "lists"
    with Site("versions") as site:
        site.add_nodes("w1", "w2")
        variables = {**STATIC, "cpu_manager_hosts": "workers"}
        result = site.playbook("rollout", vars=variables, env=small_cluster.watched(lists), bin_dir=bin_dir)
        assert result.rc == 0 and not findings(report_of(result), "cluster_not_watched")
        assert lists.read_text().count("/api/v1/pods") == 1
