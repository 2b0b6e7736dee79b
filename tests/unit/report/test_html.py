import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._report.cpu_map import cpu_map_of
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._report.html import render_html
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._report.model import (
    STATUSES,
    NodeReport,
    Report,
    WaveReport,
)

from tests.unit.report.fleets import changed_node, large_rollout, small_rollout
from tests.unit.report.page import Page


def pinned(*cpusets):
    return [{"pod": f"shop/db-{number}", "container": "main", "cpus": cpus} for number, cpus in enumerate(cpusets)]


def test_the_page_fetches_nothing_and_its_links_lead_somewhere():
    page = Page(large_rollout(10))
    assert not any(fetching in page.source for fetching in ("<script", "<link", "src=", "url(", "@import"))
    assert len(page.values_of("href")) > 10
    assert set(page.values_of("href")) <= {f"#{anchor}" for anchor in page.values_of("id")}


def test_a_report_with_no_more_than_names_renders():
    assert "0 nodes" in Page(Report("audit")).texts
    page = Page(Report("audit", nodes=[NodeReport(status, status=status) for status in STATUSES]))
    assert page.texts.count("The CPUs of this host were not read.") == len(STATUSES)


def test_500_nodes_of_128_cpus_stay_small_and_lose_nothing():
    source = render_html(large_rollout())
    assert len(source.encode()) < 2_500_000
    assert source.count("</i>") == 500 * 128 + 3  # and the legend's
    assert source.count("is odd.") == 500
    assert source.count('<details class="node" open>') == 1


def test_threads_are_marked_and_the_pod_is_named():
    page = Page(Report("rollout", nodes=small_rollout().nodes[:1]))
    assert '<b><i class="r">0</i><i class="r">4</i></b><b><i data-pod="a">1</i><i data-pod="a">5</i></b>' in page.source
    assert "shop/db-0" in page.texts
    assert "2 reserved, 2 exclusive, 4 shared" in page.texts


def test_headroom_bars_share_a_scale_and_a_shortfall_is_named():
    waves = [WaveReport(["w"], cpu_headroom_millicores=headroom) for headroom in (4000, -1000, 0, None)]
    page = Page(Report("rollout", waves=waves))
    assert page.values_of("style") == ["width:100%", "width:25%"]
    assert page.texts.count("short") == 1
    assert "Least CPU headroom: -1, in wave 2 of 4" in page.texts


def test_cores_with_one_id_on_two_sockets_stay_apart():
    domains = cpu_map_of(changed_node("w1")).domains
    ids = [[[thread.id for thread in core] for core in domain.cores] for domain in domains]
    assert ids == [[[0, 4], [1, 5]], [[2, 6], [3, 7]]]


@pytest.mark.parametrize(("status", "reserved"), [("changed", 2), ("planned", 2), ("audited", 0), ("deferred", 0)])
def test_a_node_that_was_left_alone_is_drawn_as_found(status, reserved):
    assert cpu_map_of(changed_node("w1", status=status)).counts["reserved"] == reserved


def test_a_plan_that_reserves_a_pods_cpu_shows_the_clash():
    page = Page(Report("rollout", nodes=[changed_node("w1", status="planned", exclusive=pinned("0-1"))]))
    assert "1 CPU both reserved and exclusive" in page.texts
    assert "2 reserved, 1 exclusive, 5 shared" in page.texts


def test_a_bad_cpuset_is_named_and_the_rest_is_drawn():
    cpu_map = cpu_map_of(changed_node("w1", exclusive=pinned("0-4000000000", "2")))
    assert cpu_map.unreadable == ["0-4000000000"]
    assert cpu_map.counts["exclusive"] == 1


def test_each_of_many_containers_has_its_own_label():
    node = changed_node("w1", cores_per_socket=32, exclusive=pinned(*map(str, range(100))))
    assert len({holder.label for holder in cpu_map_of(node).holders}) == 100
