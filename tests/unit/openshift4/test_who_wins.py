"""A write must decide the setting once the operator has merged everything, and must stay as we wrote it."""

import pytest
import yaml
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4 import audit, preflight
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.change import (
    outlook_differences,
    plan_settings,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.drop_ins import outlook_of
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.prediction import (
    NodeView,
    predict,
)

from tests.lab.layouts.openshift4 import DEFAULT_SIZING, SIZING_FILE
from tests.lab.stand_ins.openshift4.crds import GROUP, new
from tests.lab.stand_ins.openshift4.operator import pool_selector
from tests.unit.openshift4.clusters import kubelet_config, machine_config, pool, raw_pool
from tests.unit.openshift4.test_change import STATIC, refusal

DROP_INS = "/etc/openshift/kubelet.conf.d"
# The flags that matter in templates/worker/01-worker-kubelet/_base/units/kubelet.service.yaml of each release.
FLAGS = {
    "4.20": "--system-reserved=cpu=${SYSTEM_RESERVED_CPU}",
    "4.21": f"--config-dir={DROP_INS} \\\n --system-reserved=cpu=${{SYSTEM_RESERVED_CPU}}",
    "4.23": f"--config-dir={DROP_INS}",
}


@pytest.mark.parametrize("version", ["v1.27.6", "v1.31.4"])
@pytest.mark.parametrize("third", ["alpha", "worker", "worker-cnf", "zeta"])
@pytest.mark.parametrize("own", ["infra", "worker", "worker-rt"])
def test_a_new_kubelet_config_is_refused_exactly_where_the_operator_would_let_it_lose(own, third, version):
    def with_configs(*more):
        theirs = kubelet_config("theirs", {"maxPods": 9}, third)
        return pool(raw_pool(own, also=[third]), theirs, *more, name=own, others=[third], version=version)

    ours = kubelet_config("ours", STATIC, own, suffix="1" if own == third else "")
    if outlook_of(with_configs(ours).rendered).settings == STATIC:
        assert plan_settings(with_configs(), STATIC).writes
    else:
        assert f"99-{third}-generated-kubelet would override" in refusal(plan_settings, with_configs(), STATIC)


def test_a_later_machine_config_with_the_sizing_file_decides_the_reservation():
    sizing = machine_config("99-zz-sizing", files={SIZING_FILE: DEFAULT_SIZING.replace("500m", "3")})
    assert "99-zz-sizing" in refusal(plan_settings, pool(sizing), {"systemReserved": {"cpu": "1"}})
    hidden = pool(sizing, kubelet_config("c", {"systemReserved": {"cpu": "1"}}))
    assert plan_settings(hidden, STATIC).outlook.sizing["cpu"] == "3"


@pytest.mark.parametrize(
    ("own", "heir", "version", "reached"),
    [
        ("worker", "worker-cnf", "v1.27.6", True),
        ("worker", "worker-rt", "v1.27.6", False),
        ("zeta", "alpha", "v1.31.4", True),
        ("alpha", "zeta", "v1.31.4", False),
    ],
)
def test_an_heirs_own_kubelet_config_shields_it_only_if_it_wins(own, heir, version, reached):
    of = pool(raw_pool(heir, also=[own]), kubelet_config("c", {}, heir), name=own, version=version)
    assert bool(list(preflight.other_pools(of, plan_settings(of, STATIC)))) is reached


def with_drop_in(settings, *more, release="4.21", file="50-own.conf"):
    unit = {"name": "kubelet.service", "contents": f"[Service]\nExecStart=/usr/bin/kubelet {FLAGS[release]}\n"}
    units = new(
        "MachineConfig", "01-unit", {"config": {"systemd": {"units": [unit]}}}, labels={f"{GROUP}/role": "worker"}
    )
    text = yaml.safe_dump({"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", **settings})
    return pool(units, machine_config("60-tuning", files={f"{DROP_INS}/{file}": text}), *more, version="v1.34.1")


@pytest.mark.parametrize(
    ("drop_in", "wanted", "where", "refused"),
    [
        ({"cpuManagerPolicy": "none"}, STATIC, {}, True),
        ({"cpuManagerPolicy": None}, STATIC, {}, True),
        (STATIC, {"cpuManagerPolicy": None}, {}, True),
        ({"cpuManagerPolicy": "none"}, STATIC, {"release": "4.20"}, False),
        ({"cpuManagerPolicy": "none"}, STATIC, {"file": "50-own.yaml"}, False),
        ({"kubeReserved": {"memory": "1Gi"}}, {"kubeReserved": {"cpu": "1"}}, {}, False),
        ({"kubeReserved": {"cpu": "2"}}, {"kubeReserved": {"cpu": "1"}}, {}, True),
        ({"systemReserved": {"cpu": "2"}}, {"systemReserved": {"cpu": "1"}}, {}, False),
        ({"systemReserved": {"cpu": "2"}}, {"systemReserved": {"cpu": "1"}}, {"release": "4.23"}, True),
        (
            {"systemReserved": {"cpu": "2"}},
            {"systemReserved": {"cpu": "1"}},
            {"release": "4.23", "file": "1.conf"},
            False,
        ),
    ],
)
def test_a_drop_in_that_would_override_the_change_is_named(drop_in, wanted, where, refused):
    of = with_drop_in(drop_in, **where)
    if refused:
        said = refusal(plan_settings, of, wanted)
        assert f"{DROP_INS}/50-own.conf" in said and "MachineConfig 60-tuning" in said
    else:
        assert plan_settings(of, wanted).writes


def test_what_a_drop_in_gives_is_in_effect():
    of = with_drop_in(STATIC)
    live = {**STATIC, "systemReserved": {"cpu": "500m", "memory": "1Gi"}}
    assert plan_settings(of, STATIC).writes == ()
    assert list(audit.live_findings(NodeView(of.nodes[0], outlook_of(of.rendered), {}, live))) == []


@pytest.mark.parametrize(
    ("drop_in", "wanted"),
    [
        ({"reservedSystemCPUs": "99"}, STATIC),
        ({"kubeReservedCgroup": "/kube.slice"}, {"reservedSystemCPUs": "0"}),
    ],
)
def test_a_drop_in_counts_for_the_start(drop_in, wanted):
    of = with_drop_in(drop_in)
    assert predict(NodeView(of.nodes[0], outlook_of(of.rendered), {}), plan_settings(of, wanted)).starts is False


def test_a_change_that_a_drop_in_hides_is_still_told_from_the_old_rendering():
    old, changed = with_drop_in(STATIC), with_drop_in(STATIC, kubelet_config("c", STATIC))
    assert "cpuManagerPolicy" in outlook_differences(outlook_of(old.rendered), outlook_of(changed.rendered), "a", "b")


def test_aros_limits_are_carried_over_and_not_patched():
    """As Azure/ARO-RP makes them in pkg/operator/controllers/workaround/systemreserved.go, at 078915a."""
    label = {"aro.openshift.io/limits": ""}
    limits = {"systemReserved": {"memory": "2000Mi"}, "evictionHard": {"memory.available": "500Mi"}}
    selector = {"machineConfigPoolSelector": {"matchLabels": label}}
    of = pool(raw_pool("worker", labels=label), kubelet_config("aro-limits", limits, spec=selector, labels=label))
    change = plan_settings(of, STATIC)
    (write,) = change.writes
    assert (write.name, write.before) == ("cpu-manager-worker", None)
    assert write.after == {"kubeletConfig": {**limits, **STATIC}, "machineConfigPoolSelector": pool_selector("worker")}
    assert [finding.code for finding in change.findings] == ["aro_config_copied"]


def test_aros_dynamic_node_is_told_from_a_users_by_its_selector():
    """As in pkg/operator/controllers/autosizednodes/autosizednodes_controller.go, at 0b9bddd."""
    built_in, automatic = f"{GROUP}/mco-built-in", {"autoSizingReserved": True}
    selector = {"machineConfigPoolSelector": {"matchExpressions": [{"key": built_in, "operator": "Exists"}]}}
    of = pool(
        raw_pool("worker", labels={built_in: ""}), kubelet_config("dynamic-node", {}, spec={**automatic, **selector})
    )
    (write,) = plan_settings(of, STATIC).writes
    assert (write.name, write.after["autoSizingReserved"]) == ("cpu-manager-worker", True)
    assert "turn autoSizingReserved off" not in refusal(plan_settings, of, {"systemReserved": {"cpu": "1"}})
    (write,) = plan_settings(pool(kubelet_config("dynamic-node", {}, spec=automatic)), STATIC).writes
    assert write.name == "dynamic-node"
