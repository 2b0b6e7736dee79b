from datetime import datetime, timezone

import pytest
import yaml
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._fleet.variables import read_variables


def deadline(value, started="2027-03-27T22:00"):
    """In UTC. Berlin's clocks go forward in that night."""
    seconds = datetime.fromisoformat(started).replace(tzinfo=timezone.utc).timestamp()
    moment = read_variables({"cpu_manager_deadline": value}).deadline.for_start(seconds)
    return datetime.fromtimestamp(moment, timezone.utc).strftime("%d %H:%M")


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("90m", "27 23:30"),
        (" 1H 30min ", "27 23:30"),
        ("120s", "27 22:02"),
        ("23:15Z", "27 23:15"),
        ("5:30 utc", "28 05:30"),
        ("05:30 Europe/Berlin", "28 03:30"),
        ("01:30-03:30", "28 05:00"),
        ("2027-03-29T05:30:00+02:00", "29 03:30"),
        ("2027-03-26 05:30 America/New_York", "26 09:30"),
        (str(yaml.safe_load("2027-03-28T04:00:00Z")), "28 04:00"),
    ],
)
def test_each_form(value, expected):
    assert deadline(value) == expected


@pytest.mark.parametrize(("started", "expected"), [("06:10", "28 06:00"), ("11:59", "28 06:00"), ("12:01", "29 06:00")])
def test_a_run_that_starts_late_does_not_get_tomorrow_s_window(started, expected):
    assert deadline("06:00 UTC", f"2027-03-28T{started}") == expected


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("05:30", "no time zone"),
        ("2027-03-28T05:30", "no time zone"),
        (yaml.safe_load("23:30"), "no unit"),
        ("dawn", "neither"),
        ("-5m", "neither"),
        ("2027-03-28", "neither"),
        ("25:00Z", "not a time"),
        ("2027-02-30T05:30Z", "not a time"),
        ("05:30 EST", "not a time zone"),
        ("05:30 Europe/Atlantis", "not a time zone"),
        ("05:30 ../../etc/passwd", "not a time zone"),
    ],
)
def test_what_is_ambiguous_or_unreadable_is_refused(value, cause):
    with pytest.raises(CpuManagerError, match=f"cpu_manager_deadline: .*{cause}"):
        deadline(value)
