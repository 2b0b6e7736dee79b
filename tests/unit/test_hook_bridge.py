"""The bridge of the hook for openshift-ansible 3.11. The scenario `upgrade_hooks` runs it for real."""

import base64
import json
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

PATH = Path(__file__).parents[2] / "examples/hooks/openshift-ansible-3.11/bridge.py"
bridge = SimpleNamespace(**runpy.run_path(str(PATH)))


def test_a_missing_ansible_is_named(tmp_path):
    request = json.dumps({"ansible_playbook": str(tmp_path / "absent")})
    done = subprocess.run([sys.executable, PATH], input=request, capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.startswith(f"Cannot run {tmp_path}/absent")


@pytest.mark.parametrize("told", ["ansible-playbook [core 2.17.1]", "ansible-playbook 2.9.13", ""])
def test_only_core_2_16_will_do(told):
    bridge.require_core("ansible-playbook", "ansible-playbook [core 2.16.20]\n  config file = None")
    with pytest.raises(bridge.BridgeError, match="need ansible-core 2.16"):
        bridge.require_core("ansible-playbook", told)


def test_values_are_not_templated_twice():
    given = {"password": "a{{b", "settings": {"list": ["{% x", 1, "plain"]}}
    assert bridge.as_text(given) == {
        "password": {"__ansible_unsafe": "a{{b"},
        "settings": {"list": [{"__ansible_unsafe": "{% x"}, 1, "plain"]},
    }


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("{clusters: [], users: [{user: {exec: {command: secret}}}]}", "uses exec"),
        ("{clusters: [], users: [{user: {client-key: /secret}}]}", "uses client-key"),
        ("token: 'secret", "is not a kubeconfig"),
    ],
)
def test_a_kubeconfig_that_is_not_portable_is_refused(text, reason):
    with pytest.raises(bridge.BridgeError, match=reason) as refusal:
        bridge.portable_kubeconfig(base64.b64encode(text.encode()))
    assert "secret" not in str(refusal.value)


def test_the_inventory_outranks_the_caller_s_configuration():
    request = {
        "node_name": "n1",
        "configured": {"ansible_become_method": "sudo", "ansible_ssh_args": "-C"},
        "variables": {"ansible_become_method": "su", "ansible_port": None, "cpu_manager_node_name": "other"},
    }
    request["variables"]["ansible_ssh_args"] = bridge.UNSET
    expected = {"ansible_become_method": "su", "ansible_ssh_args": "-C", "cpu_manager_node_name": "other"}
    assert bridge.host_variables(request) == expected
