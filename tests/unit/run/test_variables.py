import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._fleet.variables import read_variables
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._run.targets import resolve_targets

GROUPS = {"all": ["m1", "w1", "w2"], "workers": ["w1", "w2"], "masters": ["m1"], "spare": []}


def read(**given):
    return read_variables({f"cpu_manager_{name}": value for name, value in given.items()})


@pytest.mark.parametrize(
    ("typed", "written"), [(0, "0"), ("0", "0"), ([0, 4], "0,4"), ("0, 4", "0,4"), ((0, 4), "0,4")]
)
def test_reserved_cpus_as_people_type_them(typed, written):
    assert read(reserved_cpus=typed).wanted.settings == {"reservedSystemCPUs": written}


def test_survey_answers_work_as_typed():
    variables = read(policy=" Static ", reserved_cpus="", drain="No", max_nodes=" 3", settings="kubeReserved: {cpu: 1}")
    assert variables.wanted.settings == {"cpuManagerPolicy": "static", "kubeReserved": {"cpu": "1"}}
    assert (variables.drain, variables.max_nodes) == (False, 3)


@pytest.mark.parametrize("typed", [False, "off", " OFF"])
def test_smt_off_survives_yaml_making_it_a_boolean(typed):
    assert read(smt=typed).wanted.host == {"smt": "off"}


@pytest.mark.parametrize("name", ["state", "state_file", "result", "info", "nodes", "enabled", "config", "version"])
def test_a_name_of_the_users_own_may_have_our_prefix(name):
    assert read(**{name: "anything,"}) == read()


def test_a_registered_result_is_no_typo():
    assert read(report={"changed": False, "failed": False}) == read()


def test_a_shortcut_merges_with_the_settings_map():
    wanted = read(settings={"kubeReserved": {"memory": "1Gi"}}, kube_reserved="cpu=1").wanted
    assert wanted.settings == {"kubeReserved": {"memory": "1Gi", "cpu": "1"}}


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"reserved_cpu": 0}, "Did you mean cpu_manager_reserved_cpus?"),
        ({"polcy": "static"}, "Did you mean cpu_manager_policy?"),
        ({"stm": "off"}, "Did you mean cpu_manager_smt?"),
        ({"topology_manager_policy": "restricted"}, "topologyManagerPolicy in cpu_manager_settings"),
        ({"reconcile_period": "5s"}, "cpuManagerReconcilePeriod in cpu_manager_settings"),
        ({"reserved_cpus": "0,"}, "ends in a comma"),
        ({"reserved_cpus": "0-4000000000"}, "cpu_manager_reserved_cpus"),
        ({"max_unavailable": 0}, "cannot be 0"),
        ({"drain": "perhaps"}, "not a boolean"),
        ({"drain_timeout": "5m"}, "without a unit"),
        ({"reserved_cores": 1, "reserved_cpus": 0}, "Keep one"),
        ({"policy": "static", "settings": {"cpuManagerPolicy": "none"}}, "Keep one"),
    ],
)
def test_mistakes(given, words):
    with pytest.raises(CpuManagerError) as raised:
        _ = read(**given).wanted
    assert words in str(raised.value)


@pytest.mark.parametrize("pattern", ["workers", "w*", "all:!masters", "w1, w2", "workers:!spare", "~w[12]"])
def test_targets(pattern):
    assert resolve_targets(pattern, GROUPS, GROUPS["all"]) == ["w1", "w2"]


@pytest.mark.parametrize("pattern", [None, "wrokers", "w1,typo", "all:!mastres", "spare", "workers:&masters", "~("])
def test_a_term_that_matches_nothing_is_an_error(pattern):
    with pytest.raises(CpuManagerError):
        resolve_targets(pattern, GROUPS, GROUPS["all"])


def test_limit_narrows_the_target():
    assert resolve_targets("workers", GROUPS, ["w2"]) == ["w2"]
