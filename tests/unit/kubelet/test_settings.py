import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.flags import (
    FLAG_OF_FIELD,
    Flag,
    flag_values,
    last_value,
    parse_flags,
    settings_from_flags,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.settings import (
    configz_differences,
    merge_settings,
    needed_changes,
    normalise_settings,
    same_value,
    settings_from_configz,
)

EVERYTHING = {
    "cpuManagerPolicy": "static",
    "cpuManagerPolicyOptions": {"full-pcpus-only": "true", "align-by-socket": "false"},
    "cpuManagerReconcilePeriod": "5s",
    "reservedSystemCPUs": "0,4",
    "kubeReserved": {"cpu": "1", "memory": "1Gi"},
    "memoryManagerPolicy": "Static",
    "reservedMemory": [{"numaNode": 0, "limits": {"memory": "1Gi"}}, {"numaNode": 1, "limits": {"memory": "5"}}],
    "featureGates": {"A": True, "B": False},
}


def test_what_people_type_becomes_what_the_kubelet_wants():
    typed = {
        "cpuManagerPolicy": " Static ",
        "cpuManagerPolicyOptions": {"full-pcpus-only": True, "Align-By-Socket": "No"},
        "cpuManagerReconcilePeriod": 5,
        "reservedSystemCPUs": [4, 0],
        "kubeReserved": {"cpu": 1, "memory": " 1Gi"},
        "memoryManagerPolicy": "static",
        "reservedMemory": "0:memory=1Gi;1:memory=5",
        "featureGates": "A=true, B=off",
    }
    assert normalise_settings(typed) == EVERYTHING
    assert normalise_settings(EVERYTHING) == EVERYTHING


@pytest.mark.parametrize(
    ("typed", "text"),
    [(0, "0"), ("0", "0"), ((0, 4), "0,4"), ("0, 4", "0,4"), ("[0, 4]", "0,4"), (["0 - 2", 3], "0-3")],
)
def test_cpu_lists_in_every_spelling(typed, text):
    assert normalise_settings({"reservedSystemCPUs": typed}) == {"reservedSystemCPUs": text}


def test_removals_are_kept():
    removals = {"reservedSystemCPUs": None, "kubeReserved": {"cpu": None}}
    assert normalise_settings(removals) == removals


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ({"reservedCpus": "0"}, "Did you mean reservedSystemCPUs"),
        ({"reservedSystemCpus": "0"}, "Did you mean reservedSystemCPUs"),
        ({"cpu-manager-policy": "static"}, "Did you mean cpuManagerPolicy\\?"),
        ({"cpuManagerPolicy": "dynamic"}, "none, static"),
        ({"reservedSystemCPUs": "0 4"}, "not a CPU list"),
        ({"reservedSystemCPUs": True}, "not a CPU list"),
        ({"kubeReserved": {"cpus": "1"}}, "kubeReserved: .cpus."),
        ({"kubeReserved": {"memory": "1GB"}}, "not a quantity"),
        ({"kubeReserved": {"cpu": -1}}, "negative"),
        ({"kubeReserved": "500m"}, "not a map"),
        ({"cpuManagerPolicyOptions": {"a": "b c; d"}}, "plain word"),
        ({"featureGates": {"A": "maybe"}}, "not a boolean"),
        ({"cpuManagerReconcilePeriod": "soon"}, "not a duration"),
        ({"reservedMemory": [{"numa": 0}]}, "numaNode"),
        (["static"], "must be a map"),
    ],
)
def test_malformed_settings(typed, said):
    with pytest.raises(CpuManagerError, match=said):
        normalise_settings(typed)


def test_merging():
    current = {"kubeReserved": {"memory": "1Gi"}, "systemReserved": {"cpu": "1"}, "reservedSystemCPUs": "0"}
    patch = {"kubeReserved": {"cpu": "1"}, "systemReserved": {"cpu": None}, "reservedSystemCPUs": None}
    assert merge_settings(current, patch) == {"kubeReserved": {"memory": "1Gi", "cpu": "1"}}
    assert current["kubeReserved"] == {"memory": "1Gi"}


@pytest.mark.parametrize(
    ("field", "a", "b", "same"),
    [
        ("reservedSystemCPUs", "0-1", "1,0", True),
        ("reservedSystemCPUs", 0, "0", False),
        ("reservedSystemCPUs", None, "0", False),
        ("kubeReserved", {"cpu": "0.5"}, {"cpu": "500m"}, True),
        ("kubeReserved", {"cpu": 1}, {"cpu": "1"}, False),
        ("kubeReserved", None, {}, True),
        ("cpuManagerPolicy", None, "none", True),
        ("cpuManagerPolicy", "Static", "static", False),
        ("cpuManagerReconcilePeriod", "1m0s", "60s", True),
        ("cpuManagerPolicyOptions", {"a": "True"}, {"a": "true"}, True),
        ("cpuManagerPolicyOptions", {"a": True}, {"a": "true"}, False),
        ("reservedMemory", EVERYTHING["reservedMemory"], EVERYTHING["reservedMemory"][::-1], True),
    ],
)
def test_values_compare_by_meaning(field, a, b, same):
    assert same_value(field, a, b) is same


def test_needed_changes():
    assert needed_changes(EVERYTHING, EVERYTHING) == {}
    wanted = {"kubeReserved": {"cpu": "1000m", "memory": None, "pid": None}, "topologyManagerPolicy": "none"}
    assert needed_changes(EVERYTHING, wanted) == {"kubeReserved": {"memory": None}}


@pytest.mark.parametrize("policy", ["none", None])
def test_going_to_none_drops_the_options(policy):
    wanted = {"cpuManagerPolicy": policy}
    assert needed_changes(EVERYTHING, wanted) == {**wanted, "cpuManagerPolicyOptions": None}
    assert needed_changes({}, wanted) == {}


def test_configz_and_the_rewritten_reservations():
    configz = {
        "reservedSystemCPUs": "0,4",
        "systemReserved": {"cpu": "2"},
        "kubeReserved": {"memory": "1Gi"},
        "port": 1,
    }
    assert settings_from_configz(configz) == {"reservedSystemCPUs": "0,4", "kubeReserved": {"memory": "1Gi"}}
    assert configz_differences({"reservedSystemCPUs": "4,0", "kubeReserved": {"cpu": "1"}}, configz) == []
    assert configz_differences({"cpuManagerPolicy": "static", "kubeReserved": {"memory": "2Gi"}}, configz) == [
        'cpuManagerPolicy is unset, expected "static"',
        'kubeReserved.memory is "1Gi", expected "2Gi"',
    ]
    assert configz_differences({"kubeReserved": {"cpu": "1"}}, {}) == ['kubeReserved.cpu is unset, expected "1"']


def test_flags_are_read_as_pflag_reads_them():
    args = ["kubelet", "--fail-swap-on", "--cpu_manager_policy", "none", "-v", "2", "--a=b=c", "--", "--d=e"]
    assert parse_flags(args) == [
        Flag("fail-swap-on", "true", 1, 1),
        Flag("cpu-manager-policy", "none", 2, 2),
        Flag("v", "2", 4, 2),
        Flag("a", "b=c", 6, 1),
    ]
    assert last_value(["--config=a", "--config", "b"], "config") == "b"
    assert last_value(args, "d") is None


def test_repeated_map_flags_accumulate():
    args = ["--kube-reserved=cpu=1,memory=1Gi", "--kube-reserved", "cpu=2"]
    assert settings_from_flags(args) == {"kubeReserved": {"cpu": "2", "memory": "1Gi"}}


def test_settings_survive_the_way_through_flags():
    args = [
        f"--{FLAG_OF_FIELD[field]}={text}" for field, value in EVERYTHING.items() for text in flag_values(field, value)
    ]
    assert settings_from_flags(args) == EVERYTHING
    assert "--cpu-manager-policy-options=full-pcpus-only=true" in args
    assert "--feature-gates=A=true,B=false" in args
