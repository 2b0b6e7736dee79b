"""Pods that were offered to real kubelets, replayed.

kubelet-admissions.jsonl is a broad random draw, in which the pods ran. edge-admissions.jsonl has cases that
each turn on one rare rule, or on the version in which a rule changed.
"""

import json
from pathlib import Path

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.filter.pin_verdict import pin_verdict

from tests.unit.admission.cases import disagreements

FIXTURES = Path(__file__).parent / "fixtures"
ROWS = {
    f"{path.stem}:{number}": json.loads(line)
    for path in sorted(FIXTURES.glob("*.jsonl"))
    for number, line in enumerate(path.read_text().splitlines(), start=1)
}


def test_the_recordings_are_there():
    assert sum(len(row["observed"]) for name, row in ROWS.items() if name.startswith("kubelet-admissions:")) == 441


@pytest.mark.parametrize("name", ROWS)
def test_each_pod_gets_what_the_kubelet_gave_it(name):
    pods = pin_verdict(ROWS[name]["case"])["pods"]

    assert not disagreements(ROWS[name]["case"], pods, ROWS[name]["observed"])
    for container in (container for pod in pods for container in pod["containers"].values()):
        assert (container["cpus"] is None) != (container["why_not"] is None)
