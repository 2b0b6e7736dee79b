import json

import pytest
import yaml
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._formats.kubelet_config import (
    new_drop_in,
    patch_text,
    read_settings,
)

from tests.unit.formats.support import STATIC


def test_a_cpu_list_is_written_as_a_quoted_string():
    assert patch_text("a: 1\n", "f", {"reservedSystemCPUs": "0"}) == 'a: 1\nreservedSystemCPUs: "0"\n'


def test_a_bare_number_is_read_as_one_and_written_as_a_string():
    text = "kubeReserved: {cpu: 1}\n"
    assert read_settings(text, "f") == {"kubeReserved": {"cpu": 1}}
    assert patch_text(text, "f", {"kubeReserved": {"cpu": "1"}}) == 'kubeReserved: {cpu: "1"}\n'


def test_a_misspelt_key_is_no_setting_and_stays():
    text = 'reservedCpus: "0,1"\n'
    assert read_settings(text, "f") == {}
    assert patch_text(text, "f", {"reservedSystemCPUs": "0-1"}) == text + 'reservedSystemCPUs: "0-1"\n'


def test_another_spelling_of_the_same_value_stays():
    text = 'reservedSystemCPUs: "0,1"\nkubeReserved: {cpu: 1000m}\n'
    assert patch_text(text, "f", {"reservedSystemCPUs": "0-1", "kubeReserved": {"cpu": "1"}}) == text


def test_json_under_a_conf_name_stays_json():
    edited = patch_text('{"kind": "KubeletConfiguration"}', "40-nodeadm.conf", STATIC)
    assert json.loads(edited) == {"kind": "KubeletConfiguration", **STATIC}


def test_a_new_file_named_json_is_json():
    assert json.loads(patch_text("", "config.json", STATIC))["kind"] == "KubeletConfiguration"


def test_a_key_appended_twice_is_read_as_the_last_and_one_is_left():
    text = "cpuManagerPolicy: none\na: 1\ncpuManagerPolicy: static\n"
    assert read_settings(text, "f") == STATIC
    assert patch_text(text, "f", {"cpuManagerPolicy": "none"}) == "a: 1\ncpuManagerPolicy: none\n"
    edited = patch_text(text, "f", {**STATIC, "reservedSystemCPUs": "0"})
    assert edited == 'a: 1\ncpuManagerPolicy: static\nreservedSystemCPUs: "0"\n'


def test_a_map_goes_with_its_last_key():
    assert patch_text("featureGates:\n  A: true\na: 1\n", "f", {"featureGates": {"A": None}}) == "a: 1\n"


def test_a_kubeconfig_is_refused():
    with pytest.raises(CpuManagerError, match="kubelet.conf, line 2: this is a kubeconfig"):
        patch_text("apiVersion: v1\nkind: Config\n", "kubelet.conf", STATIC)


def test_a_drop_in_has_a_header_and_holds_defaults_but_no_removals():
    text = new_drop_in({"cpuManagerPolicy": "none", "reservedSystemCPUs": None, "kubeReserved": {"cpu": None}})
    assert text.startswith("# Written by the Ansible collection nodeops.cpu_manager")
    assert yaml.safe_load(text) == {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "cpuManagerPolicy": "none",
    }
