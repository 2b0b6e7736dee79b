"""Each scheduling rule, shown by a rollout that it alone stops."""

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning import NodeChange

from tests.unit.planning.manifests import (
    HOSTNAME,
    REQUIRED,
    ZONE,
    apart,
    budget,
    codes,
    ephemeral,
    message,
    mounts,
    node,
    on_nodes,
    pinning,
    plan,
    pod,
    spread,
    storage_class,
    together,
    volume,
    waves,
)

SHRINK_A = {"a": 500}
NO_SCHEDULE = [{"key": "dedicated", "value": "db", "effect": "NoSchedule"}]
LEVEL = [{"key": "level", "value": "950", "effect": "NoSchedule"}]


def port(address=""):
    return [{"containerPort": 80, "hostPort": 80, "hostIP": address}]


@pytest.mark.parametrize(
    ("other_node", "spec", "fits"),
    [
        ({}, {}, True),
        ({"labels": {"disk": "ssd"}}, {"nodeSelector": {"disk": "ssd"}}, True),
        ({"labels": {"disk": "hdd"}}, {"nodeSelector": {"disk": "ssd"}}, False),
        ({"labels": {"gen": "9"}}, {"affinity": on_nodes(("disk", "Exists", []), ("gen", "Gt", ["8"]))}, True),
        ({"labels": {"gen": "8"}}, {"affinity": on_nodes(("disk", "Exists", []), ("gen", "Gt", ["8"]))}, False),
        ({}, {"affinity": on_nodes(("gen", "NotIn", ["8"]))}, True),
        ({"taints": NO_SCHEDULE}, {}, False),
        ({"taints": NO_SCHEDULE}, {"tolerations": [{"key": "dedicated", "value": "db"}]}, True),
        ({"taints": NO_SCHEDULE}, {"tolerations": [{"key": "dedicated", "value": "web"}]}, False),
        ({"taints": [{"key": "dedicated", "effect": "PreferNoSchedule"}]}, {}, True),
        ({"taints": LEVEL}, {"tolerations": [{"key": "level", "operator": "Gt", "value": "900"}]}, True),
        ({"taints": LEVEL}, {"tolerations": [{"key": "level", "operator": "Gt", "value": "950"}]}, False),
        ({"taints": LEVEL}, {"tolerations": [{"key": "level", "operator": "Lt", "value": "1000"}]}, True),
        ({"taints": NO_SCHEDULE}, {"tolerations": [{"key": "dedicated", "operator": "Lt", "value": "1"}]}, False),
        ({"labels": {"gen": "1_0"}}, {"affinity": on_nodes(("gen", "Gt", ["8"]))}, False),
        ({"labels": {"os": "v5.15"}}, {"affinity": on_nodes(("os", "SemverGt", ["5.9.1"]))}, True),
        ({"labels": {"os": "v5.15"}}, {"affinity": on_nodes(("os", "SemverEq", ["5.15.0"]))}, True),
        ({"labels": {"os": "5.15.0-rc.2"}}, {"affinity": on_nodes(("os", "SemverLt", ["5.15.0"]))}, True),
        ({"labels": {"os": "5.15.0-rc.10"}}, {"affinity": on_nodes(("os", "SemverLt", ["5.15.0-rc.9"]))}, False),
        ({"unschedulable": True}, {}, False),
        ({"ready": False}, {}, False),
        ({"allocatable": {"pods": "0"}}, {}, False),
        ({"allocatable": {"memory": "32Mi"}}, {}, False),
        ({}, {"requests": {"example.com/gpu": "1"}}, False),
        ({"allocatable": {"example.com/gpu": "1"}}, {"requests": {"example.com/gpu": "1"}}, True),
    ],
)
def test_a_pod_needs_a_node_that_it_may_use(other_node, spec, fits):
    home = node("a", labels={"disk": "ssd"}, allocatable={"example.com/gpu": "1"})
    result = plan([home, node("b", **other_node), pod("web-1", "a", "1", **spec)], SHRINK_A)
    assert result.verdict == ("fits" if fits else "does_not_fit")
    assert fits or "shop/web-1" in message(result, "pod_has_no_place")


@pytest.mark.parametrize(
    ("moving", "present", "fits"),
    [
        ({"ports": port()}, {"ports": port("10.0.0.1")}, False),
        ({"ports": port("10.0.0.1")}, {"ports": port("0.0.0.0")}, False),
        ({"ports": port("10.0.0.1")}, {"ports": port("10.0.0.2")}, True),
        ({"affinity": apart("db")}, {}, False),
        ({}, {"affinity": apart("web")}, False),
        ({"affinity": apart("db")}, {"namespace": "other"}, True),
        ({"affinity": apart("db", namespaces=["other"])}, {"namespace": "other"}, False),
        ({"affinity": apart("db", namespaceSelector={})}, {"namespace": "other"}, False),
        ({"affinity": apart("db", key="rack")}, {}, True),
    ],
)
def test_a_pod_keeps_clear_of_others(moving, present, fits):
    result = plan([node("a"), node("b"), pod("web-1", "a", "1", **moving), pod("db-1", "b", **present)], SHRINK_A)
    assert result.verdict == ("fits" if fits else "does_not_fit")


def test_a_namespace_selector_needs_the_namespaces():
    rule = apart("db", namespaceSelector={"matchLabels": {"team": "x"}})
    objects = [node("a"), node("b"), pod("web-1", "a", "1", affinity=rule), pod("db-1", "b", namespace="other")]
    assert plan(objects, SHRINK_A).verdict == "unknown"
    objects.append({"kind": "Namespace", "metadata": {"name": "other", "labels": {"team": "x"}}})
    assert plan(objects, SHRINK_A).verdict == "does_not_fit"


def test_replicas_that_keep_apart_need_a_node_each():
    pods = [pod(f"web-{name}", name, "1", affinity=apart("web")) for name in "abc"]
    result = plan([*map(node, "abc"), *pods], {"a": 500, "b": 4000, "c": 4000})
    assert "3 pods apart, and there is room in only 2" in message(result, "pod_has_no_place")


@pytest.mark.parametrize(("policy", "waits"), [("Ignore", True), ("Honor", False)])
def test_a_cordoned_zone_still_counts_in_a_spread_unless_taints_are_honoured(policy, waits):
    rule = spread("web", nodeTaintsPolicy=policy)
    objects = [node(name, labels={ZONE: name}) for name in "ab"]
    objects += [pod(f"web-{name}", name, topologySpreadConstraints=rule) for name in "ab"]
    result = plan(objects, {"a": None})
    assert (result.verdict, "pod_waits_for_node" in codes(result)) == ("fits", waits)


def test_a_pod_on_a_local_volume_waits_for_its_node_and_must_fit_there():
    objects = [node("a"), node("b"), pod("db-0", "a", "1", volumes=mounts("data")), *volume("data", HOSTNAME, "a")]
    result = plan(objects, {"a": 1000})
    assert (result.verdict, codes(result)) == ("fits", ["pod_waits_for_node"])
    assert "500m CPU is missing" in message(plan(objects, SHRINK_A), "pod_has_no_place")


def test_a_volume_with_an_old_zone_label_keeps_its_pod_in_that_zone():
    claim, disk = volume("data", ZONE, "x")
    disk.update(spec={}, metadata={"name": "data", "labels": {"failure-domain.beta.kubernetes.io/zone": "x__y"}})
    for zone, verdict in (("y", "fits"), ("z", "does_not_fit")):
        nodes = [node("a", labels={ZONE: "x"}), node("b", labels={ZONE: zone})]
        assert plan([*nodes, pod("db-0", "a", "1", volumes=mounts("data")), claim, disk], SHRINK_A).verdict == verdict


def test_pods_that_are_finished_terminating_or_bare_need_no_place():
    leaving = pod("old-1", "a", "1")
    leaving["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    pods = [leaving, pod("job-1", "a", "1", phase="Succeeded"), pod("bare", "a", "1", owner=None)]
    assert plan([node("a"), node("b", "100m"), *pods], SHRINK_A).verdict == "fits"


def test_a_pending_pod_needs_no_place_but_takes_one():
    objects = [node("a", "2"), node("b", "100m"), pod("web-1", "a", "1")]
    assert plan([*objects, pod("huge-1", None, "64")], {"a": None}).verdict == "fits"
    result = plan([*objects, pod("batch-1", None, "2")], {"a": None})
    assert result.verdict == "unknown"
    assert "shop/web-1 (1000m CPU) had no place" in message(result, "placement_in_doubt")


def test_a_pod_that_could_preempt_is_never_refused_for_what_it_would_push_out():
    nodes = [node("a", labels={"dns": ""}), node("b", "1", labels={"dns": ""}), node("c")]
    pods = [pod("dns-1", "a", "1", priority=1000, nodeSelector={"dns": ""}), pod("batch-1", "b", "1")]
    result = plan([*nodes, *pods], SHRINK_A)
    assert result.verdict == "unknown"
    pods[0]["spec"]["preemptionPolicy"] = "Never"
    assert plan([*nodes, *pods], SHRINK_A).verdict == "does_not_fit"


def test_pods_that_no_arrangement_holds_are_refused_although_the_totals_fit():
    pods = [pod(f"web-{number}", "a", f"{cpu}m") for number, cpu in enumerate((700, 600, 500, 150))]
    result = plan([node("a"), node("b", "1"), node("c", "1"), *pods], {"a": 0})
    assert "1950m CPU of 2000m CPU" in message(result, "pod_has_no_place")


def test_a_node_that_grows_goes_first_when_the_other_order_fails():
    objects = [node("a", "2"), node("b", "500m"), pod("web-1", "a", "2")]
    result = plan(objects, {"a": 500, "b": 2000})
    assert (result.verdict, waves(result)) == ("fits", [["b"], ["a"]])


def test_the_scheduler_may_send_a_pod_where_the_kubelet_cannot_pin_it():
    strict = NodeChange(14000, pinning=pinning(8, {0, 8}, full_pcpus_only=True))
    objects = [node("a", "16"), node("b", "4"), pod("odd-1", "a", "3", guaranteed=True)]
    assert "SMTAlignmentError" in message(plan(objects, {"a": strict}), "smt_misaligned_pod")
    assert "would refuse to pin containers of 3 CPUs" in message(
        plan(objects, dict.fromkeys("ab", strict)), "pod_has_no_place"
    )
    result = plan([*objects, node("c", "16")], {"a": strict}, pinned={"c": strict.pinning})
    assert result.verdict == "unknown"
    assert "sent shop/odd-1 to c" in message(result, "placement_in_doubt")


@pytest.mark.parametrize(
    ("rule", "zone_of_c", "verdict"),
    [
        (together("db"), "x", "does_not_fit"),
        (together("db", ZONE), "x", "fits"),
        (together("db", ZONE), "y", "does_not_fit"),
        (together("db", ZONE, namespaces=["other"]), "x", "does_not_fit"),
        (together("db", ZONE, namespaceSelector={}), "x", "fits"),
        (together("db", ZONE, namespaceSelector={"matchLabels": {"team": "x"}}), "y", "unknown"),
        (together("db", "rack"), "x", "does_not_fit"),
        (together("web"), "y", "fits"),
    ],
)
def test_a_pod_needs_the_company_that_it_requires(rule, zone_of_c, verdict):
    """The database's node is full."""
    nodes = [node("a", labels={ZONE: "x"}), node("b", "1", {ZONE: "x"}), node("c", labels={ZONE: zone_of_c})]
    assert plan([*nodes, pod("db-1", "b", "1"), pod("web-1", "a", "1", affinity=rule)], SHRINK_A).verdict == verdict


def test_one_pod_must_match_all_terms_of_a_pod_affinity():
    rule = together("db", ZONE)
    rule["podAffinity"][REQUIRED] += together("cache", ZONE)["podAffinity"][REQUIRED]
    objects = [*(node(name, labels={ZONE: "x"}) for name in "ab"), pod("db-1", "b"), pod("cache-1", "b")]
    result = plan([*objects, pod("web-1", "a", affinity=rule)], {"a": None})
    assert "Pod affinity" in message(result, "pod_has_no_place")


def test_a_pod_follows_its_company_to_another_node():
    objects = [*map(node, "abc"), pod("db-1", "a", "1"), pod("web-1", "a", "1", affinity=together("db"))]
    result = plan(objects, SHRINK_A)
    assert (result.verdict, codes(result)) == ("fits", [])
    assert plan([node("a"), node("b", "1"), node("c", "1"), *objects[3:]], SHRINK_A).verdict == "unknown"


def test_replicas_that_keep_together_cannot_leave_one_by_one():
    objects = [*map(node, "ab"), *(pod(f"web-{number}", "a", affinity=together("web")) for number in range(3))]
    assert plan(objects, {"a": None}).verdict == "fits"
    result = plan([*objects, budget("web", maxUnavailable=1)], {"a": None})
    assert "kept refusing" in message(result, "placement_in_doubt")


def in_zone(zone):
    return {"allowedTopologies": [{"matchLabelExpressions": [{"key": ZONE, "values": [zone]}]}]}


SHARED_VOLUME = {"kind": "PersistentVolume", "metadata": {"name": "nfs-1"}, "spec": {"storageClassName": "fast"}}


@pytest.mark.parametrize(
    ("claim", "storage", "verdict"),
    [
        ({"storageClassName": "fast"}, [storage_class("fast"), *volume("web-1-scratch", HOSTNAME, "a")], "fits"),
        ({"storageClassName": "fast"}, [storage_class("fast", **in_zone("y"))], "fits"),
        ({"storageClassName": "fast"}, [storage_class("fast", **in_zone("x"))], "does_not_fit"),
        ({}, [storage_class("old", "2020"), storage_class("new", "2025", **in_zone("x"))], "does_not_fit"),
        ({"storageClassName": "fast"}, [storage_class("fast", volumeBindingMode="Immediate")], "unknown"),
        ({"storageClassName": "fast"}, [storage_class("fast", volumeBindingMode="Immediate"), SHARED_VOLUME], "fits"),
        ({"storageClassName": "fast"}, [storage_class("fast", provisioner="kubernetes.io/no-provisioner")], "unknown"),
        ({"storageClassName": "fast"}, [], "unknown"),
    ],
)
def test_an_ephemeral_volume_is_made_anew_where_its_class_allows(claim, storage, verdict):
    nodes = [node("a", labels={ZONE: "x"}), node("b", labels={ZONE: "y"})]
    assert plan([*nodes, *storage, pod("web-1", "a", "1", volumes=ephemeral(**claim))], SHRINK_A).verdict == verdict


@pytest.mark.parametrize(("declaring", "verdict"), [("", "fits"), ("a", "does_not_fit"), ("ab", "fits")])
def test_a_pod_needs_a_node_that_declares_its_features(declaring, verdict):
    nodes = [node("a"), node("b")]
    for each in nodes[: len(declaring)]:
        each["status"]["declaredFeatures"] = ["UserNamespacesHostNetworkSupport"]
    assert plan([*nodes, pod("web-1", "a", "1", hostNetwork=True, hostUsers=False)], SHRINK_A).verdict == verdict


@pytest.mark.parametrize(
    ("of_pod", "of_class", "verdict"),
    [({}, {}, "fits"), ({"cpu": "250m"}, {"cpu": "0.25"}, "fits"), ({}, {"cpu": "250m"}, "unknown")],
)
def test_a_replacement_gets_the_overhead_that_its_runtime_class_has_now(of_pod, of_class, verdict):
    runtime = {"kind": "RuntimeClass", "metadata": {"name": "kata"}, "overhead": {"podFixed": of_class}}
    objects = [node("a"), node("b"), runtime, pod("web-1", "a", runtimeClassName="kata", overhead=of_pod)]
    assert plan(objects, SHRINK_A).verdict == verdict


def test_a_device_that_a_claim_provides_need_not_be_allocatable():
    web = pod("web-1", "a", requests={"example.com/gpu": "1"})
    web["status"]["extendedResourceClaimStatus"] = {"requestMappings": [{"resourceName": "example.com/gpu"}]}
    result = plan([node("a"), node("b"), web], SHRINK_A)
    assert (result.verdict, codes(result)) == ("unknown", ["constraint_not_modelled"])
