import pytest
from ansible.plugins.inventory import detect_range, expand_hostname_range
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._report.wording import (
    cpu_amount,
    host_list,
    printable,
)
from hypothesis import given
from hypothesis import strategies as st


@pytest.mark.parametrize(
    ("hosts", "expected"),
    [
        (["w10", "w9", "w8", "w1", "gpu"], "gpu, w1, w[8:10]"),
        (["w1", "w2"], "w1, w2"),
        (["w08", "w09", "w10", "w9"], "w[08:10], w9"),
        (["w1.dc2", "w2.dc2", "w3.dc2"], "w[1:3].dc2"),
        (["10.0.0.1", "10.0.0.2", "10.0.0.3"], "10.0.0.[1:3]"),
    ],
)
def test_hosts_fold_into_ranges(hosts, expected):
    assert host_list(hosts) == expected


def test_hosts_past_the_width_are_counted_and_the_first_is_never_cut():
    assert host_list(["a-rather-long-name", "w1", "w2", "w3", "x"], width=8) == "a-rather-long-name and 4 more"


@given(
    st.sets(st.builds("w{1:0{0}}.dc{2}".format, st.integers(1, 3), st.integers(7, 12), st.integers(0, 3)), min_size=1)
)
def test_ansible_expands_a_host_list_to_the_same_hosts(hosts):
    terms = host_list(hosts).split(", ")
    expanded = [host for term in terms for host in (expand_hostname_range(term) if detect_range(term) else [term])]
    assert sorted(expanded) == sorted(hosts)


@pytest.mark.parametrize(
    ("millicores", "text"), [(0, "0"), (10000, "10"), (3500, "3.5"), (1, "0.001"), (-250, "-0.25"), (None, "unknown")]
)
def test_cpu_amounts_are_exact(millicores, text):
    assert cpu_amount(millicores) == text


def test_only_unprintable_characters_are_spelled_out():
    assert printable("é節\x1b[2J\r\n\x9b\u202e\udc80") == r"é節\x1b[2J\r\n\x9b\u202e\udc80"
