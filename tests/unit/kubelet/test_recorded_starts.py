"""Starts of real kubelets, replayed.

kubelet-starts.jsonl is a broad random draw. edge-starts.jsonl has the starts that the model once got wrong, odd
topologies, split caches and huge pages.
"""

import json
from pathlib import Path

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.filter.start_verdict import start_verdict
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.checkpoint import restore_cpu_state
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.log_lines import state_file_blamed

FIXTURES = Path(__file__).parent / "fixtures"
ROWS = {
    f"{path.stem}:{number}": json.loads(line)
    for path in sorted(FIXTURES.glob("*.jsonl"))
    for number, line in enumerate(path.read_text().splitlines(), start=1)
}


def test_the_recordings_are_there():
    assert sum(name.startswith("kubelet-starts:") for name in ROWS) == 400


@pytest.mark.parametrize("name", ROWS)
def test_the_verdict_is_what_the_kubelet_did(name):
    case, observed = ROWS[name]["case"], ROWS[name]["observed"]
    verdict = start_verdict(case)

    assert verdict["starts"] is observed["starts"]
    if observed["starts"]:
        assert verdict["reserved_cpus"] == observed["reserved_cpus"]
        assert not verdict["resets"]
    elif verdict["reset_fixes"]:
        assert state_file_blamed(observed["error"]) in verdict["resets"]
    elif state_file_blamed(observed["error"]):
        # Only the size of a reservation is checked after the state.
        assert "reservation_too_large" in [finding["code"] for finding in verdict["findings"]]
    if observed.get("state_after"):
        minor = int(case["kubelet_version"].split(".")[1])
        assert restore_cpu_state(observed["state_after"], minor).policy in ("none", "static")
