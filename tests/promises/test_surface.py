"""Everything that a release made public is still there, and means the same."""

import pytest

from tests.promises import internals
from tests.promises.surface import breaks
from tools.public_surface import list_surface
from tools.release_export import ROOT

OPTION = "module m option o"
# Values that 0.1.0 took. A listing cannot show them: the variables are `raw`, and checked by our own code.
VARIABLE_CHOICES = {
    "fail_on": ["never", "error", "warning", "info"],
    "policy": ["none", "static"],
    "smt": ["on", "off"],
}
FLAVORS = "eks k0s k3s kubeadm kubespray microk8s openshift3 openshift4 rke1 rke1_rancher rke2 systemd"
SETTINGS = (
    "cpuManagerPolicy cpuManagerPolicyOptions cpuManagerReconcilePeriod reservedSystemCPUs kubeReserved systemReserved "
    "topologyManagerPolicy topologyManagerScope topologyManagerPolicyOptions memoryManagerPolicy reservedMemory "
    "featureGates"
)


@pytest.fixture(scope="module")
def today():
    return list_surface(ROOT / ".build/collections")


def test_nothing_public_has_gone_or_changed(recorded, today):
    found = breaks(recorded("surface"), today)
    assert not found, "\n".join(found)


@pytest.mark.parametrize("name", VARIABLE_CHOICES)
def test_a_variable_keeps_its_choices(name):
    read = [internals.variables_of(name, value) for value in VARIABLE_CHOICES[name]]
    assert [read.count(each) for each in read] == [1] * len(read)


def test_every_flavor_and_setting_can_still_be_named():
    assert set(FLAVORS.split()) <= internals.flavor_names()
    removals = dict.fromkeys(SETTINGS.split())
    assert internals.settings_of(removals) == removals


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ({"default": 5}, {"default": 6}, "the default was 5 and is 6"),
        ({}, {"default": False}, "the default was None and is False"),
        ({}, {"required": True}, "now required"),
        ({"type": "raw"}, {"type": "int"}, "the type was raw and is int"),
        ({"choices": ["a", "b"]}, {"choices": ["a", "c"]}, "the choice b is gone"),
        ({}, {"choices": ["a"]}, "now limited to choices"),
        ({"aliases": ["a"]}, {}, "the alias a is gone"),
    ],
)
def test_a_change_that_breaks_is_named(old, new, told):
    assert breaks({OPTION: old}, {OPTION: new}) == [f"{OPTION}: {told}"]


def test_only_something_new_may_require_an_option():
    required = {"required": True}
    assert breaks({"module m": {}}, {"module m": {}, OPTION: required}) == [f"{OPTION}: new and required"]
    assert breaks({"module m": {}}, {"module m": {}, OPTION: {}, f"{OPTION}.part": required}) == []
    assert breaks({}, {"module m": {}, OPTION: required}) == []


def test_accepting_more_is_no_break():
    old = {"type": "str", "required": True, "choices": ["a"]}
    assert breaks({OPTION: old}, {OPTION: {"type": "raw", "choices": ["a", "b"], "aliases": ["p"]}}) == []
