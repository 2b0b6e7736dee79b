import re
from dataclasses import replace
from pathlib import Path

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._report import pinning
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._report.terminal import render_text

from tests.unit.explain.reports import large_node_report, report_saying
from tests.unit.report.page import Page
from tests.unit.report.test_text_stays_text import PLAIN, SHOWN_AS


def test_a_pod_that_is_fine_gets_a_short_yes_and_comes_last():
    text = render_text(replace(large_node_report(), workloads=[], findings=[]))
    assert text.split("\n\n")[-1].splitlines() == [
        "shop/fine on w1: pinned",
        "  main has CPUs 4-11,132-139 (whole cores, NUMA node 0) by the kubelet's state; its cgroup agrees.",
        "  May also run there, none of them busy: 1 service (cron.service).",
    ]


def test_a_pods_finding_is_told_once():
    report = large_node_report()
    assert render_text(report).count("backup.service (900m)") == Page(report).source.count("backup.service (900m)") == 1


def test_the_terminal_stays_short_for_many_pods():
    report = large_node_report()
    text = render_text(replace(report, pods=report.pods * 100))
    assert text.count("\n") < 150 and "... and 380 more" in text


@pytest.mark.parametrize(("text", "shown"), SHOWN_AS, ids=ascii)
def test_names_stay_text(text, shown):
    plain, report = report_saying(PLAIN), report_saying(text)
    for cut in ({}, {"pods": [], "workloads": []}):
        expected = render_text(replace(plain, **cut)).replace(PLAIN, shown)
        assert render_text(replace(report, **cut)).split() == expected.split()
    assert Page(report).shape() == Page(plain).shape()
    assert Page(report).texts == [found.replace(PLAIN, shown) for found in Page(plain).texts]


def test_the_manual_names_every_field():
    manual = (Path(__file__).parents[3] / "docs/explain.md").read_text()
    fields = re.findall(r"^    (\w+): ", Path(pinning.__file__).read_text(), re.MULTILINE)
    assert len(fields) > 30 and [name for name in fields if f"`{name}`" not in manual] == []
