import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._formats.flag_list import patch_flags
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.flags import settings_from_flags
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.settings import merge_settings
from hypothesis import given
from hypothesis import strategies as st

from tests.unit.formats.support import STATIC, patches

OPTIONS = "--cpu-manager-policy-options"


@pytest.mark.parametrize(
    ("args", "patch", "expected"),
    [
        ("--cpu-manager-policy none --v=2", STATIC, "--cpu-manager-policy static --v=2"),
        ("--cpu_manager_policy=none", STATIC, "--cpu_manager_policy=static"),
        ("--cpu-manager-policy static --v=2 --cpu-manager-policy=none", STATIC, "--v=2 --cpu-manager-policy=static"),
        ("kubelet --v=2", {"cpuManagerPolicy": "none"}, "kubelet --v=2 --cpu-manager-policy=none"),
        ("--v=2 -- rest", STATIC, "--v=2 --cpu-manager-policy=static -- rest"),
        ("--reserved-cpus 0 --v=2", {"reservedSystemCPUs": None}, "--v=2"),
        ("--reserved-cpus=0,1", {"reservedSystemCPUs": "0-1"}, "--reserved-cpus=0,1"),
        ("--kube-reserved=memory=1Gi", {"kubeReserved": {"cpu": "1"}}, "--kube-reserved=memory=1Gi,cpu=1"),
        ("--kube-reserved=cpu=1", {"kubeReserved": {"cpu": None}}, ""),
        (
            "--feature-gates=A=true,B=True --feature-gates=A=true",
            {"featureGates": {"A": False}},
            "--feature-gates=B=True --feature-gates=A=false",
        ),
        ("", {"cpuManagerPolicyOptions": {"a": "true", "b": "true"}}, f"{OPTIONS}=a=true {OPTIONS}=b=true"),
        (f"{OPTIONS}=a=true,b=true", {"cpuManagerPolicyOptions": {"a": "true"}}, f"{OPTIONS}=a=true {OPTIONS}=b=true"),
        ("–cpu-manager-policy=static", STATIC, "–cpu-manager-policy=static --cpu-manager-policy=static"),
    ],
)
def test_patch(args, patch, expected):
    assert patch_flags(args.split(), patch) == expected.split()


OTHERS = ["--v=2", "--fail-swap-on", "--node-ip 192.0.2.1"]
OURS = [
    "--cpu-manager-policy none",
    "--cpu-manager-policy=static",
    "--kube-reserved=cpu=2,memory=2Gi",
    "--kube-reserved cpu=3",
    "--feature-gates=CPUManager=true,Other=false",
    f"{OPTIONS}=full-pcpus-only=true",
    "--reserved-memory=0:memory=3Gi",
]


@given(st.lists(st.sampled_from(OTHERS + OURS), max_size=8), patches)
def test_only_the_intended_settings_change_and_a_second_edit_changes_nothing(flags, patch):
    args = " ".join(flags).split()
    edited = patch_flags(args, patch)
    assert settings_from_flags(edited) == merge_settings(settings_from_flags(args), patch)
    others = " ".join(OTHERS).split()
    assert [word for word in edited if word in others] == [word for word in args if word in others]
    assert patch_flags(edited, patch) == edited
