"""The check before a wave, on a cluster that is watched and not listed again. w2's pods have room only on w3."""

import contextlib
import itertools
from pathlib import Path

import pytest

from tests.lab import rbac, small_cluster
from tests.lab.evidence import findings, fingerprint, report_of, statuses
from tests.lab.faults.restart_gate import held_at
from tests.lab.waiting import wait_until
from tests.lab.workloads import pod

PODS = "/api/v1/pods"
_reservations = itertools.cycle("0123")


class Rollout:
    """Its second wave is w2."""

    def __init__(self, site, log):
        self.site, self.log = site, log
        log.touch()

    def listed(self):
        return [line.split()[1] for line in self.log.read_text().splitlines()]

    def watcher_lives(self):
        stat = Path(f"/proc/{self.log.read_text().split()[0]}/stat")
        with contextlib.suppress(OSError):
            return stat.read_text().split()[2] != "Z"
        return False

    @contextlib.contextmanager
    def in_its_first_wave(self):
        variables = {"cpu_manager_policy": "static", "cpu_manager_reserved_cpus": next(_reservations)}
        with held_at(self.site, self.site.node("w1"), variables, small_cluster.watched(self.log)) as self.run:
            wait_until(lambda: len(self.listed()) == 3, "the first lists")
            yield

    def assert_halts_before_w2(self, untouched):
        result = self.run.wait()
        report = report_of(result)
        assert result.rc != 0 and report["capacity_verdict"] == "fits" and statuses(report)["w1"] == "changed"
        assert findings(report, "drain_cannot_finish") and fingerprint(self.site.node("w2")) == untouched
        assert not self.site.node("w2").is_cordoned()
        return report


@pytest.fixture
def rollout(site, tmp_path):
    site.patch("node", site.node("w3").node_name, {"metadata": {"labels": {"database": "yes"}}})
    yield Rollout(site, tmp_path / "lists")
    if site.get("pod", "newcomer"):
        site.delete("pod", "newcomer")


def take_the_room(site):
    site.apply(pod("newcomer", cpu="3500m", node="w3"), wait=True)


def test_a_wave_that_no_longer_fits_is_halted_without_a_new_list(site, rollout):
    untouched = fingerprint(site.node("w2"))
    with rollout.in_its_first_wave():
        take_the_room(site)

    report = rollout.assert_halts_before_w2(untouched)
    assert rollout.listed().count(PODS) == 1 and not findings(report, "cluster_not_watched")
    wait_until(lambda: not rollout.watcher_lives(), "the watcher to end with the run")


def test_it_is_halted_after_the_watch_has_expired_too(site, rollout):
    untouched = fingerprint(site.node("w2"))
    with rollout.in_its_first_wave():
        take_the_room(site)
        site.stop_api()  # the new one remembers no change from before its start
        site.start_api()

    report = rollout.assert_halts_before_w2(untouched)
    assert rollout.listed().count(PODS) == 2 and not findings(report, "cluster_not_watched")


def test_it_is_halted_under_a_role_that_may_not_watch(site, rollout):
    untouched, role = fingerprint(site.node("w2")), rbac.role("cpu-manager", site.name, site.namespace)
    site.apply({**role, "rules": [rule for rule in role["rules"] if "watch" not in rule["verbs"]]})
    with rollout.in_its_first_wave():
        take_the_room(site)

    assert findings(rollout.assert_halts_before_w2(untouched), "cluster_not_watched")
    site.apply(role)


def test_room_that_has_come_back_is_seen_and_the_watcher_ends_with_a_killed_controller(site, rollout):
    with rollout.in_its_first_wave():
        take_the_room(site)
        site.delete("pod", "newcomer")
    rollout.run.wait_for("Wave 2 of 2")
    wait_until(site.node("w2").is_cordoned, "the second wave")

    assert rollout.listed().count(PODS) == 1 and rollout.watcher_lives()
    rollout.run.kill()
    wait_until(lambda: not rollout.watcher_lives(), "the watcher to end")
