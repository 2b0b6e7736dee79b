from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning import (
    NodeChange,
    PlanOptions,
    check_wave,
    cluster_from_objects,
)

from tests.unit.planning.manifests import budget, codes, incident_d, message, node, pinning, plan, pod, waves

WORKERS = ("w1", "w2", "w3")


def test_smt_off_on_small_workers_is_refused_with_wave_pods_budget_and_amount():
    result = plan(incident_d("1500m"), dict.fromkeys(WORKERS, 500))
    assert result.verdict == "does_not_fit"
    text = message(result, "pod_has_no_place")
    for part in (
        "wave 2 (w2)",
        "shop/router-a",
        "budget refuses further evictions: shop/router",
        "1010m CPU is missing",
    ):
        assert part in text
    assert waves(result) == [["w1"], ["w2"], ["w3"]]


def test_smt_off_on_four_cpu_workers_fits():
    result = plan(incident_d("3500m"), dict.fromkeys(WORKERS, 1500))
    assert (result.verdict, codes(result)) == ("fits", [])
    assert [wave.cpu_headroom_millicores for wave in result.waves] == [4790, 2790, 790]


def test_the_live_check_refuses_the_drain_that_would_never_end():
    objects = [node("w1", "500m"), node("w2", "500m"), node("w3", "1500m"), budget("router", maxUnavailable="50%")]
    objects += [pod("full-1", "w1", "450m"), pod("full-2", "w2", "450m"), pod("router-a", None), pod("router-b", "w3")]
    result = check_wave(cluster_from_objects(objects), ["w3"], {"w3": NodeChange(500)}, PlanOptions())
    assert result.verdict == "does_not_fit"
    assert "shop/router needs 1 pod Ready, and at most 0" in message(result, "drain_cannot_finish")


def incident_c(version, **options):
    objects = [node("sno", "76", version=version)]
    objects += [pod(f"job-{number}", "sno", "2", "Job", guaranteed=True, phase="Succeeded") for number in range(3)]
    objects += [pod("big", "sno", "55", guaranteed=True), pod("second", "sno", "20", guaranteed=True)]
    return plan(objects, {"sno": NodeChange(76000, pinning=pinning(40, {0, 1, 40, 41}), resets_state=True)}, **options)


def test_completed_pods_on_an_affected_kubelet_put_a_running_pod_in_doubt():
    result = incident_c("v1.22.4")
    assert result.verdict == "unknown"
    assert "75000m of 76000m" in message(result, "thin_cpu_margin")
    assert "6000m CPU: shop/job-0, shop/job-1, shop/job-2" in message(result, "completed_pods_counted")
    assert "5000m CPU short" in message(result, "admission_in_doubt")


def test_clearing_completed_pods_lifts_the_doubt():
    assert incident_c("v1.22.4", clear_completed=True).verdict == "fits"


def test_only_affected_kubelets_get_the_finding_on_completed_pods():
    versions = ["v1.21.2", "v1.22.0", "v1.27.16", "v1.29.8", "v1.29.9", "v1.31.0", "v1.31.1", "v1.34.3"]
    affected = [version for version in versions if "completed_pods_counted" in codes(incident_c(version))]
    assert affected == ["v1.22.0", "v1.27.16", "v1.29.8", "v1.31.0"]
