import json
from pathlib import Path

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._report.model import STATUSES, Report

from tests.unit.report.fleets import small_rollout

# Users' programs read this shape. Never regenerate the file: a change that fails against it needs a new version.
VERSION_1 = json.loads(Path(__file__).with_name("report-v1.json").read_text())
MANUAL = Path(__file__).parents[3] / "docs" / "report.md"


def assert_still_holds(stored, written, path="report"):
    """New keys are allowed; nothing else may differ."""
    assert type(written) is type(stored), path
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert key in written, f"{path}.{key}"
            assert_still_holds(value, written[key], f"{path}.{key}")
    elif isinstance(stored, list):
        for index, (old, new) in enumerate(zip(stored, written, strict=True)):
            assert_still_holds(old, new, f"{path}[{index}]")
    else:
        assert written == stored, path


def test_the_json_still_matches_version_1():
    assert_still_holds(VERSION_1, json.loads(json.dumps(small_rollout().as_dict())))


def test_version_1_still_loads():
    assert Report.from_dict(VERSION_1) == small_rollout()


def test_the_summary_counts_and_has_every_key():
    summary = small_rollout().summary()
    assert summary["statuses"] == {**dict.fromkeys(STATUSES, 0), "changed": 1, "rolled_back": 1, "not_started": 1}
    assert summary["checks"] == {"passed": 1, "failed": 1, "not_checked": 1}
    assert summary["findings"] == {"info": 1, "warning": 0, "error": 1}


def test_fields_from_a_later_release_are_skipped():
    data = small_rollout().as_dict()
    for part in (data, data["nodes"][0], data["nodes"][0]["after"], data["waves"][0], data["findings"][0]):
        part["added_later"] = 1
    assert Report.from_dict(data) == small_rollout()


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        ({"version": 2, "playbook": "audit"}, "version 2"),
        ([], "version None"),
        ({"version": 1}, "playbook"),
        ({"version": 1, "playbook": "audit", "nodes": [{}]}, "host"),
        ({"version": 1, "playbook": "audit", "nodes": 3}, "wrong type"),
    ],
)
def test_other_data_is_refused_with_the_cause(data, complaint):
    with pytest.raises(CpuManagerError, match=complaint):
        Report.from_dict(data)


def test_the_manual_names_every_field_and_status():
    data = small_rollout().as_dict()
    node = data["nodes"][1]
    names = [*data, *data["summary"], *data["waves"][0], *node, *node["after"], *node["starts"], *STATUSES]
    manual = MANUAL.read_text()
    assert [name for name in names if f"`{name}`" not in manual] == []
