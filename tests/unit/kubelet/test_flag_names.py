"""Unknown, removed and split flags."""

import json

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.effective import (
    KubeletInputs,
    RunningKubelet,
    resolve,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.fields import FLAG_OF_FIELD, SINCE_MINOR
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.known_flags import LIFETIMES
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.version import Version

from tests.unit.kubelet.starts import codes, judge, words


@pytest.mark.parametrize(
    ("flag", "last", "said"),
    [
        ("--allow-privileged=true", 14, "removed in 1.15"),
        ("--network-plugin=cni", 23, "removed in 1.24"),
        ("--logtostderr", 25, "removed in 1.26"),
        ("--container_runtime=remote", 26, "removed in 1.27"),
        ("--pod-infra-container-image=pause", 34, "removed in 1.35"),
        ("--containerd=/run/c.sock", 36, "removed in 1.37"),
    ],
)
def test_an_upgrade_makes_a_removed_flag_fatal(flag, last, said):
    assert judge({}, f"1.{last}", flags=[flag])["findings"] == []
    after = judge({}, f"1.{last + 1}", flags=[flag])
    assert (after["starts"], codes(after)) == (False, ["flag_invalid"])
    assert said in words(after)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--node-labels=a=b", "--c=s3cret"], "split off at a comma"),
        (["--max-pod=s3cret"], "write --max-pods,"),
        (["--token", "s3cret"], '"--token"'),
        (["--fail-cgroupv1"], "exists from 1.31"),
        (["--fail-swap-on=s3cret"], "neither true nor false"),
        (["--node-ip"], "has no value"),
    ],
)
def test_the_cause_is_named_and_the_value_is_not(flags, said):
    verdict = judge({}, "1.30.3", flags=flags)
    assert verdict["starts"] is False
    assert said in words(verdict)
    assert "s3cret" not in json.dumps(verdict)


@pytest.mark.parametrize(
    ("version", "distribution"),
    [("v1.31.4+k3s1", None), ("v1.33.0-eks-802817d", None), ("1.38", None), ("1.31", "okd")],
)
def test_another_build_may_have_the_flag(version, distribution):
    verdict = judge({}, version, flags=["--vendor-extra=1"], distribution=distribution)
    assert (verdict["starts"], verdict["reset_fixes"]) == (None, False)
    assert "flag_unknown" in codes(verdict)
    assert judge({}, version, flags=["--reserved-cpu=1"], distribution=distribution)["starts"] is False
    assert judge({}, version, flags=["--max-pods=9"], distribution=distribution)["starts"] is True


def test_openshift_has_a_flag_of_its_own():
    flags = ["--max-housekeeping-interval=1m"]
    assert [judge({}, flags=flags, distribution=name)["starts"] for name in ("openshift", None)] == [True, False]


@pytest.mark.parametrize(
    ("flag", "running_version", "found"),
    [
        ("--vendor-extra", "1.27.1", []),
        ("--vendor-extra", None, []),
        ("--vendor-extra", "1.26.9", ["flag_invalid"]),
        ("--container-runtime", "1.27.1", []),
        ("--container-runtime", None, ["flag_invalid"]),
        ("--container-runtime", "1.26.9", ["flag_invalid"]),
    ],
)
def test_a_running_kubelet_proves_its_flags_unless_the_program_was_replaced(flag, running_version, found):
    running = RunningKubelet([f"{flag}=old"], running_version and Version.parse(running_version))
    inputs = KubeletInputs(Version.parse("1.27.1"), [f"{flag}=new"], None, running=running)
    assert [finding.code for finding in resolve(inputs).findings] == found


def test_a_field_and_its_flag_came_together():
    for field, flag in FLAG_OF_FIELD.items():
        assert LIFETIMES[flag].start == SINCE_MINOR.get(field, 9)
