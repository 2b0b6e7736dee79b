import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.repair import plan_repair
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError

from tests.unit.sizing.cases import GIB, node, plan, rows, said, wanted

TWO_SOCKETS = rows(2, 4, 2)
STATIC_MEMORY = {"reserved_memory": "auto", "settings": {"memoryManagerPolicy": "Static"}}


def refusal(reading, **variables):
    with pytest.raises(CpuManagerError) as raised:
        plan(reading, **variables)
    return raised.value


def memory_of(change):
    return {entry["numaNode"]: entry["limits"]["memory"] for entry in change.after.settings["reservedMemory"]}


@pytest.mark.parametrize(
    ("cpus", "reserved"),
    [
        (TWO_SOCKETS, "0,4,8,12"),
        ([[cpu, cpu % 2, cpu % 8 // 2, cpu % 2] for cpu in range(16)], "0-1,8-9"),
        ([[cpu, cpu // 8, cpu % 8 // 2, cpu // 8] for cpu in range(16)], "0-1,8-9"),
        ([[cpu, 0, cpu // 2 if cpu < 4 else cpu, 0] for cpu in range(8)], "0-1"),
        ([row for row in TWO_SOCKETS if row[0] not in (4, 8, 12)], "0,5,13"),
        ([[cpu, 0, cpu % 2, cpu % 4 // 2] for cpu in range(8)], "0,2,4,6"),
    ],
    ids=["threads last", "interleaved", "threads together", "hybrid", "offline CPUs", "core ids repeat"],
)
def test_whole_cores_whatever_the_numbering(cpus, reserved):
    change = plan(node(cpus), reserved_cores_per_numa=1)
    assert change.requested == {"reservedSystemCPUs": reserved}
    assert f"is {reserved} on" in said(change, "sized_cpus")


def test_a_numa_node_without_cpus_gets_no_reservation():
    change = plan(node(TWO_SOCKETS, memory=dict.fromkeys((0, 1, 2), 8 * GIB)), profile="numa")
    assert change.requested["reservedSystemCPUs"] == "0,4,8,12"
    assert memory_of(change) == {0: "50Mi", 1: "50Mi"}


@pytest.mark.parametrize(
    ("shape", "pinned", "numa"),
    [
        ((1, 2, 1), "0", "0"),
        ((1, 16, 2), "0,16", "0,16"),
        ((1, 17, 2), "0-1,17-18", "0-1,17-18"),
        ((2, 4, 2), "0,8", "0,4,8,12"),
        ((2, 64, 2), "0-7,128-135", "0-3,64-67,128-131,192-195"),
    ],
)
def test_a_larger_machine_gives_up_more(shape, pinned, numa):
    static = {"cpuManagerPolicy": "static"}
    assert plan(node(rows(*shape)), profile="pinned").requested == {**static, "reservedSystemCPUs": pinned}
    assert plan(node(rows(*shape)), profile="numa").requested["reservedSystemCPUs"] == numa


def test_the_list_is_no_smaller_than_the_quantities_that_it_replaces():
    config = {"kubeReserved": {"cpu": "2"}, "systemReserved": {"cpu": "500m"}}
    change = plan(node(rows(1, 8, 2), config), profile="pinned")
    assert change.requested["reservedSystemCPUs"] == "0-1,8-9" and "to hold" in said(change, "sized_cpus")


def test_every_chosen_value_has_a_reason():
    change = plan(node(TWO_SOCKETS, {"evictionHard": {"nodefs.available": "1%"}}, "1.22.4"), profile="numa")
    assert change.requested == {
        "cpuManagerPolicy": "static",
        "cpuManagerPolicyOptions": {"full-pcpus-only": "true"},
        "topologyManagerPolicy": "single-numa-node",
        "memoryManagerPolicy": "Static",
        "featureGates": {"CPUManagerPolicyOptions": True},
        "reservedSystemCPUs": "0,4,8,12",
        "systemReserved": {"memory": "256Mi"},
        "reservedMemory": [{"numaNode": numa, "limits": {"memory": "128Mi"}} for numa in (0, 1)],
    }
    codes = ("profile_policies", "profile_gates", "sized_cpus", "sized_memory")
    reasons = " ".join(said(change, code) for code in codes)
    assert all(name in reasons for name in {*change.requested, "CPUManagerPolicyOptions"} - {"featureGates"})


def test_a_gate_is_named_only_where_it_is_off():
    assert "featureGates" not in plan(node(TWO_SOCKETS, version="1.25.3"), profile="numa").requested
    turned_off = node(TWO_SOCKETS, {"featureGates": {"MemoryManager": False}}, "1.25.3")
    assert plan(turned_off, profile="numa").requested["featureGates"] == {"MemoryManager": True}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"reserved_cpus": "1"}, {"reservedSystemCPUs": "1"}),
        ({"reserved_cores": 2}, {"reservedSystemCPUs": "0-1,8-9"}),
        ({"reserved_cores_per_numa": 2}, {"reservedSystemCPUs": "0-1,4-5,8-9,12-13"}),
        ({"kube_reserved": "cpu=2"}, {"reservedSystemCPUs": None, "kubeReserved": {"cpu": "2"}}),
        ({"settings": {"reservedSystemCPUs": None}}, {"reservedSystemCPUs": None, "kubeReserved": {"cpu": "4"}}),
        ({"policy": "none"}, {"cpuManagerPolicy": "none", "cpuManagerPolicyOptions": None}),
        ({"policy_options": "full-pcpus-only=false"}, {"cpuManagerPolicyOptions": {"full-pcpus-only": "false"}}),
        ({"settings": {"topologyManagerPolicy": "restricted"}}, {"topologyManagerPolicy": "restricted"}),
        ({"settings": {"memoryManagerPolicy": "None"}}, {"memoryManagerPolicy": "None", "reservedMemory": None}),
        (
            {"reserved_memory": [{"numaNode": 1, "limits": {"memory": "100Mi"}}]},
            {"reservedMemory": [{"numaNode": 1, "limits": {"memory": "100Mi"}}]},
        ),
    ],
)
def test_a_given_variable_outranks_the_profile(given, expected):
    after = plan(node(TWO_SOCKETS, {"reservedSystemCPUs": "3"}), profile="numa", **given).after
    assert {name: after.settings.get(name) for name in expected} == expected
    assert after.verdict.starts


@pytest.mark.parametrize("option", ["align-by-socket", "distribute-cpus-across-cores"])
def test_the_profile_gives_way_to_an_option_that_rules_one_of_its_values_out(option):
    gates = {"featureGates": {"CPUManagerPolicyAlphaOptions": True}}
    assert plan(node(TWO_SOCKETS), profile="numa", policy_options={option: True}, settings=gates).after.verdict.starts


def test_memory_adds_up_with_what_this_run_gives():
    reading = node(TWO_SOCKETS, {"kubeReserved": {"memory": "1Gi"}, "systemReserved": {"memory": "9Gi"}})
    change = plan(reading, system_reserved="memory=501Mi", **STATIC_MEMORY)
    assert memory_of(change) == {0: "813Mi", 1: "812Mi"}
    assert "1Gi + systemReserved.memory 501Mi + evictionHard.memory.available 100Mi" in said(change, "sized_memory")
    assert not said(change, "reserved_memory_fragile")


def test_a_percentage_is_taken_of_the_nodes_memory_with_a_warning():
    change = plan(node(TWO_SOCKETS, {"evictionHard": {"memory.available": "12.5%"}}), **STATIC_MEMORY)
    assert memory_of(change) == {0: "2Gi", 1: "2Gi"}
    assert "does not start" in said(change, "reserved_memory_fragile")


def test_a_part_of_a_byte_is_refused_with_a_remedy_that_works():
    reading = node(TWO_SOCKETS, {"systemReserved": {"memory": "0.3Gi"}})
    verdict = plan(reading, profile="numa").after.verdict
    assert verdict.starts is False
    assert any('Set systemReserved.memory to "308Mi"' in finding.remedy for finding in verdict.findings)
    assert plan(reading, profile="numa", system_reserved="memory=308Mi").after.verdict.starts
    assert plan(reading, profile="pinned").after.verdict.starts


def test_a_numa_node_that_huge_pages_fill_holds_no_share():
    config = {"kubeReserved": {"memory": "3996Mi"}}
    assert memory_of(plan(node(TWO_SOCKETS, config, huge_gib={0: 15}), **STATIC_MEMORY)) == {1: "4Gi"}
    error = refusal(node(TWO_SOCKETS, config, huge_gib={0: 15, 1: 14}), **STATIC_MEMORY)
    assert error.code.name == "node_too_small" and "1024Mi, 2048Mi" in error.message


@pytest.mark.parametrize(
    ("shape", "variables", "reason"),
    [
        ((1, 1, 2), {"profile": "pinned"}, "every core"),
        ((2, 1, 2), {"profile": "numa"}, "every core"),
        ((2, 2, 2), {"reserved_cores_per_numa": 2}, "every core"),
        ((2, 2, 2), {"reserved_cores_per_numa": 3}, "NUMA node 0 has 2 cores"),
    ],
)
def test_a_node_that_is_too_small_is_refused(shape, variables, reason):
    error = refusal(node(rows(*shape)), **variables)
    assert error.code.name == "node_too_small" and reason in error.message


def test_a_kubelet_that_is_too_old_is_refused_with_a_remedy_that_works():
    old = node(TWO_SOCKETS, version="1.21.2")
    error = refusal(old, profile="numa")
    assert "from 1.22" in error.message and "Set cpuManagerPolicyOptions to null" in error.remedy
    change = plan(old, profile="numa", settings={"cpuManagerPolicyOptions": None})
    assert change.after.verdict.starts and change.requested["featureGates"] == {"MemoryManager": True}


def test_beside_a_reserved_cgroup_a_quantity_takes_the_lists_place():
    reading = node(TWO_SOCKETS, {"kubeReservedCgroup": "/kube.slice", "systemReserved": {"cpu": "500m"}})
    change = plan(reading, profile="pinned")
    assert change.requested == {"cpuManagerPolicy": "static", "kubeReserved": {"cpu": "1500m"}}
    assert change.after.verdict.reserved_cpus == {0, 8}
    assert not plan(change.after, profile="pinned").writes
    assert 'Set kubeReserved.cpu to "4"' in refusal(reading, profile="numa").remedy
    assert plan(reading, profile="numa", kube_reserved="cpu=4").after.verdict.starts


def test_cores_are_counted_as_they_will_be_without_smt():
    assert plan(node(TWO_SOCKETS), profile="numa", smt="off").requested["reservedSystemCPUs"] == "0,4"


def test_repair_sizes_anew_for_hardware_that_has_changed():
    config = plan(node(TWO_SOCKETS), profile="numa").after.settings
    change = plan_repair(node(rows(1, 4, 2), config, running=False), wanted(profile="numa"))
    assert change.after.settings["reservedSystemCPUs"] == "0,4" and memory_of(change) == {0: "100Mi"}


def test_the_inventory_outranks_a_profile_on_repairs_command_line():
    down = node(TWO_SOCKETS, running=False)
    change = plan_repair(down, wanted(profile="pinned", reserved_cpus="3"), forced=wanted(profile="pinned"))
    assert change.after.settings["reservedSystemCPUs"] == "3"


@pytest.mark.parametrize(
    ("variables", "text"),
    [
        ({"profile": "fast"}, "pinned, numa"),
        ({"reserved_cores_per_numa": 0}, "from 1"),
        ({"reserved_memory": "automatic"}, "Or use auto"),
        ({"reserved_cores_per_numa": 1, "reserved_cores": 1}, "Keep one"),
        ({"reserved_cores_per_numa": 1, "reserved_cpus": "0"}, "Keep one"),
        ({"reserved_memory": " Auto", "settings": {"reservedMemory": None}}, "Keep one"),
    ],
)
def test_bad_input(variables, text):
    with pytest.raises(CpuManagerError) as raised:
        wanted(**variables)
    assert text in f"{raised.value.message} {raised.value.remedy}"
