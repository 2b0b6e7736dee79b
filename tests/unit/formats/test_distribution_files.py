"""K3s and RKE2, RKE, and OpenShift 3."""

import json

import pytest
import yaml
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.k3s import k3s_config
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift3 import (
    node_config as openshift3_node_config,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.rke1 import rke_cluster

from tests.unit.formats.support import STATIC

ITEM = "cpu-manager-policy=static"


def test_k3s_lists_replace_and_append():
    files = [
        ("config.yaml", "kubelet-arg: [v=1]\n"),
        ("50.yaml", '{"kubelet-arg": ["--v=2", "fail-swap-on"]}'),
        ("60.yaml", "token: x\n"),
        ("99.yaml", "kubelet-arg+: reserved-cpus=0,1\nkubelet-arg+: [v=3]\n"),
    ]
    assert k3s_config.merged_kubelet_args(files) == [
        ("--v=2", "50.yaml"),
        ("--fail-swap-on=true", "50.yaml"),
        ("--reserved-cpus=0,1", "99.yaml"),
        ("--v=3", "99.yaml"),
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('kubelet-arg: "max-pods=180"\n', f"kubelet-arg:\n  - max-pods=180\n  - {ITEM}\n"),
        ("kubelet-arg: cpu-manager-policy=none\n", f"kubelet-arg:\n  - {ITEM}\n"),
        ('kubelet-arg: ["--v=2"]\n', f'kubelet-arg: ["--v=2", "--{ITEM}"]\n'),
        ("kubelet-arg:\n", f"kubelet-arg:\n  - {ITEM}\n"),
        ("kubelet-arg: ['cpu-manager-policy=\"static\"']\n", f"kubelet-arg: ['{ITEM}']\n"),
        ("kubelet-arg+: [v=1]\nkubelet-arg+: [v=2]\n", f"kubelet-arg+: [v=1, v=2, {ITEM}]\n"),
        ("kubelet-arg: [v=1]\nkubelet-arg+: [v=2]\n", f"kubelet-arg: [v=1]\nkubelet-arg+: [v=2, {ITEM}]\n"),
        ("kubelet-arg+: [v=1]\nkubelet-arg: [v=2]\n", f"kubelet-arg: [v=2, {ITEM}]\n"),
    ],
)
def test_k3s_patch(text, expected):
    assert k3s_config.patch_text(text, "config.yaml", STATIC) == expected


def test_k3s_quotes_inside_an_item_are_read_as_the_kubelet_gets_them():
    text = "kubelet-arg: ['cpu-manager-policy=\"static\"']\n"
    assert k3s_config.read_settings(text, "f") == {"cpuManagerPolicy": '"static"'}


def test_a_new_k3s_drop_in_appends():
    assert k3s_config.patch_text("", "/config.yaml.d/99.yaml", STATIC) == f"kubelet-arg+:\n  - {ITEM}\n"


def test_an_emptied_k3s_list_still_hides_earlier_ones():
    assert k3s_config.patch_text(f"kubelet-arg:\n- {ITEM}\n", "f", {"cpuManagerPolicy": None}) == "kubelet-arg: []\n"


@pytest.mark.parametrize("kubelet", ["", " {}", "\n    extra_args:", "\n    extra_args: {}", "\n    extra_args: null"])
def test_rke_empty_parents(kubelet):
    edited = rke_cluster.patch_text(f"services:\n  kubelet:{kubelet}\n", "f", STATIC)
    assert edited == "services:\n  kubelet:\n    extra_args:\n      cpu-manager-policy: static\n"


@pytest.mark.parametrize(("first", "second"), [("kubelet", "kubeproxy"), ("kubeproxy", "kubelet")])
@pytest.mark.parametrize("use", ["*shared", "{<<: *shared}"])
def test_rke_the_other_user_of_an_anchor_does_not_change(first, second, use):
    text = f"services:\n  {first}:\n    extra_args: &shared\n      v: 2\n  {second}:\n    extra_args: {use}\n"
    assert yaml.safe_load(rke_cluster.patch_text(text, "f", STATIC))["services"] == {
        "kubelet": {"extra_args": {"v": 2, "cpu-manager-policy": "static"}},
        "kubeproxy": {"extra_args": {"v": 2}},
    }


def test_rke_nested_as_rancher_shows_it():
    text = "name: c\nrancher_kubernetes_engine_config:\n  services:\n    kubelet:\n      fail_swap_on: false\n"
    assert rke_cluster.patch_text(text, "f", STATIC) == text + "      extra_args:\n        cpu-manager-policy: static\n"


def test_rke_passes_on_the_spelling():
    text = "services: {kubelet: {extra_args: {reserved-cpus: 0, a: False, b: }, extra_args_array: {c: [010, x]}}}\n"
    assert rke_cluster.kubelet_flags(text, "f") == ["--reserved-cpus=0", "--a=False", "--b=", "--c=010", "--c=x"]
    assert rke_cluster.patch_text(text, "f", {"reservedSystemCPUs": "0"}) == text


def test_rke_uses_the_array_only_for_a_repeated_flag():
    extra_args = {"v": "2"}
    patch = {**STATIC, "cpuManagerPolicyOptions": {"a": "true", "b": "true"}}
    assert rke_cluster.patch_extra_args(extra_args, None, patch) == (
        {"v": "2", "cpu-manager-policy": "static", "cpu-manager-policy-options": "a=true"},
        {"cpu-manager-policy-options": ["b=true"]},
    )
    assert extra_args == {"v": "2"}


def test_openshift_gates_merge_into_the_existing_string():
    text = "kubeletArguments:\n  feature-gates:\n  - A=true,B=true\n"
    patch = {**STATIC, "kubeReserved": {"cpu": "500m"}, "featureGates": {"CPUManager": True}}
    assert openshift3_node_config.patch_text(text, "f", patch) == (
        "kubeletArguments:\n  feature-gates:\n  - A=true,B=true,CPUManager=true\n"
        "  cpu-manager-policy:\n  - static\n  kube-reserved:\n  - cpu=500m\n"
    )


@pytest.mark.parametrize(
    ("editor", "text", "message"),
    [
        (k3s_config, "a: 1\nkubelet-arg:\n- max-pods: 1\n", "line 2: kubelet-arg must be a list of `name=value`"),
        (
            rke_cluster,
            "services:\n  kubelet:\n    extra_args: [v=2]\n",
            "line 3: services.kubelet.extra_args must be a",
        ),
        (rke_cluster, json.dumps({"desiredState": {}}), "RKE's state file"),
        (openshift3_node_config, "kubeletArguments:\n  v: 2\n", "line 2: kubeletArguments.v must be a list"),
        (openshift3_node_config, "kind: MasterConfig\n", "not NodeConfig"),
    ],
)
def test_a_wrong_shape_is_named(editor, text, message):
    with pytest.raises(CpuManagerError, match=message):
        editor.patch_text(text, "f", STATIC)
