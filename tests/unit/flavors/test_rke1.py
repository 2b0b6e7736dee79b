import pytest
import yaml
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.plan import Wanted, plan_change
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.repair import plan_repair
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.undo import plan_undo
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.rke1 import arguments
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.rke1.flavor import arguments_of
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.rke1.rke_cluster import render_flags
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._node.flavor import Choices
from hypothesis import given
from hypothesis import strategies as st

from tests.unit import snapshots
from tests.unit.flavors.rke1_nodes import STATIC, STATIC_FLAGS, rke_node


def refusal(call, *arguments):
    with pytest.raises(CpuManagerError) as raised:
        call(*arguments)
    return raised.value


def test_the_agent_decides_the_flavor_unless_one_is_named():
    assert rke_node().flavor.name == "rke1"
    assert rke_node(has_agent=True).flavor.name == "rke1_rancher"
    assert rke_node(has_agent=True, choices=Choices("rke1")).flavor.name == "rke1"
    assert rke_node(choices=Choices("rke1_rancher")).flavor.name == "rke1_rancher"


def test_a_broken_engine_does_not_hide_a_kubelet_that_systemd_runs():
    reading = snapshots.node(kubelet_container={"error": "No answer.", "remedy": "Look."})
    assert reading.flavor.name == "kubeadm"


def test_state_and_configuration_are_found_through_the_mounts():
    config = {"/opt/rke/etc/kubernetes/kubelet.yaml": f"{snapshots.HEADER}topologyManagerPolicy: restricted\n"}
    reading = rke_node("--config", "/etc/kubernetes/kubelet.yaml", prefix="/opt/rke", files=config)
    assert reading.state_path("cpu_manager_state") == "/opt/rke/var/lib/kubelet/cpu_manager_state"
    assert reading.settings == {"topologyManagerPolicy": "restricted"}
    assert str(reading.inputs.version) == "1.31.4"


def test_a_root_directory_goes_by_its_nearest_mount():
    mounts = {"/var": "/elsewhere", "/var/lib": "/data/lib", "/var/lib/kube": "/not/this"}
    assert rke_node(mounts=mounts).root_directory == "/data/lib/kubelet"
    assert refusal(lambda: rke_node(mounts={}).root_directory).code.name == "path_not_mounted"


def test_a_change_is_one_switch_that_holds_only_our_flags():
    change = plan_change(rke_node("--token=secret", "--cpu_manager_policy", "none"), Wanted(STATIC))
    (switch,) = change.switches
    assert (switch["before"], switch["after"]) == (["--cpu-manager-policy=none"], STATIC_FLAGS)
    assert change.resets == ("cpu_manager_state",) and not change.writes
    assert "--token=secret" in change.after.inputs.flags and "none" not in change.after.inputs.flags
    pasted = yaml.safe_load(change.edit.findings[0].remedy.partition("\n")[2])
    assert pasted == {"services": {"kubelet": {"extra_args": {"cpu-manager-policy": "static", "reserved-cpus": "0"}}}}


def test_settings_in_the_command_are_refused():
    error = refusal(plan_change, rke_node(cmd=["--reserved-cpus=1"]), Wanted(STATIC))
    assert error.code.name == "file_not_editable"


def test_under_rancher_repair_resets_but_takes_no_settings():
    looping = rke_node(*STATIC_FLAGS, has_agent=True)
    assert plan_repair(looping, Wanted()).resets == ("cpu_manager_state",)
    forced = Wanted({"reservedSystemCPUs": "1"})
    assert refusal(plan_repair, looping, forced, forced).code.name == "managed_elsewhere"


def switch(before, after):
    return {"kind": "container", "names": sorted(arguments.NAMES), "before": before, "after": after}


def test_the_way_back_passes_an_interrupted_change_and_stops_at_an_edit():
    first, second = ["--reserved-cpus=1"], ["--reserved-cpus=2"]
    switches = [switch([], first), switch(first, second)]
    assert arguments_of(plan_undo(rke_node(*second, last_switches=switches)).after.snapshot) == []
    assert not plan_undo(rke_node(last_switches=switches)).switches
    edited = rke_node("--reserved-cpus=3", last_switches=switches)
    assert refusal(plan_undo, edited).code.name == "arguments_edited_since"


KEYS = st.sampled_from(["reserved-cpus", "reserved_cpus", "reserved-memory", "max-pods"])
VALUES = st.sampled_from(["0", "1", "0,1", "a=b"])


@given(
    st.dictionaries(KEYS, VALUES),
    st.dictionaries(KEYS, st.lists(VALUES, max_size=2)),
    st.lists(st.tuples(st.sampled_from(["reserved-cpus", "reserved-memory"]), VALUES), max_size=4),
)
def test_the_source_renders_exactly_the_given_strings_and_keeps_the_rest(single, repeated, pairs):
    flags, names = [f"--{name}={value}" for name, value in pairs], {"reserved-cpus", "reserved-memory"}
    sections = arguments.with_flags(single, repeated, names, flags)
    assert sorted(arguments.ours(render_flags(*sections))) == sorted(flags)
    assert [section.get("max-pods") for section in sections] == [single.get("max-pods"), repeated.get("max-pods")]
    assert arguments.with_flags(*sections, names, flags) == sections


def test_a_container_that_cannot_be_copied_is_refused_only_where_we_would_copy_it():
    pruned = {"cannot_copy": ["The container service-sidekick is gone.", "Create it."]}
    assert refusal(plan_change, rke_node(**pruned), Wanted(STATIC)).code.name == "container_not_replaceable"
    changed = rke_node("--reserved-cpus=1", last_switches=[switch([], ["--reserved-cpus=1"])], **pruned)
    assert refusal(plan_undo, changed).code.name == "container_not_replaceable"
    assert plan_repair(rke_node(*STATIC_FLAGS, **pruned), Wanted()).resets
    assert plan_change(rke_node(has_agent=True, **pruned), Wanted(STATIC)).switches
