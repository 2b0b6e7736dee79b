"""RHEL 7 and 8 nodes, under the last ansible-core that manages them."""

from tests.lab.controllers import bin_dir
from tests.lab.evidence import STATIC, report_of, statuses

ENV_FILE = "/etc/sysconfig/kubelet"


def test_a_rollout_converts_both_and_keeps_every_other_byte(site):
    old = site.node("py27")
    for node in site.nodes:
        node.write("/home/ops/json.py", "raise SystemExit('imported from the home directory')\n")
    old.run(f"printf '# caf\\351 in Latin-1\\n' >>{ENV_FILE}")
    result = site.playbook("rollout", "--diff", "-vvv", vars=STATIC, bin_dir=bin_dir("2.16"))

    for node in site.nodes:
        node.run("rm /home/ops/json.py")
    assert result.rc == 0
    assert statuses(report_of(result)) == {"py27": "changed", "py36": "changed"}
    assert "planted-token" not in result.output
    assert all(node.live_config()["cpuManagerPolicy"] == "static" for node in site.nodes)
    assert old.read(ENV_FILE).startswith("# Grüße \U0001f600\nCLOUD_TOKEN=")
    assert old.run(f"tail -n 1 {ENV_FILE} | od -An -tx1").stdout.split()[5] == "e9"
    assert "never-read" in old.read("/etc/default/kubelet")


def test_rollback_restores_both_also_without_pipelining(site):
    result = site.playbook("rollback", env={"ANSIBLE_PIPELINING": "0"}, bin_dir=bin_dir("2.16"))

    assert result.rc == 0
    assert all(node.cpu_manager_state()["policyName"] == "none" for node in site.nodes)
    assert "cpu-manager" not in site.node("py27").read(ENV_FILE)
