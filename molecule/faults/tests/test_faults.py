"""A rollout meets a fault at a step. A sample by default, and the whole matrix with FAULTS=all."""

import functools
import hashlib
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab.faults import holds, injections, matrix, rounds
from tests.lab.faults.matrix import Cell

ROUNDS = {"sample": matrix.SAMPLE, "all": matrix.ALL}[os.environ.get("FAULTS") or "sample"]


@pytest.fixture(scope="module")
def api_path(site):
    rounds.each(holds.install, site.nodes)
    with injections.ApiPath() as path:
        yield path
        path.shutdown()


@pytest.fixture(scope="module")
def play(site, api_path):
    """Plays a round for the first of its cells. The others share the outcome, or the error."""
    with ThreadPoolExecutor(1) as pool:
        start = functools.cache(lambda cells: pool.submit(rounds.play, site, cells, api_path))
        yield lambda cells: start(cells).result()


def expected_phases(cell: Cell) -> set[str | None]:
    """Where the node's journal may stand after the fault; None if no transaction has begun."""
    if cell.fault == "disk_full" and cell.step in ("prepared", "stopped", "state_moved", "half_written", "written"):
        # Backups and the kubelet's new state need a little room, which the stopped kubelet may have freed.
        return {"committed", "rolled_back"}
    return {expected_phase(cell)}


def expected_phase(cell: Cell) -> str | None:
    fault, step = cell
    if fault == "kubelet_fails":
        return "rolled_back"
    if step in holds.ROLLOUT_STEPS:
        if fault == "api_away" and step != "surveyed":
            return "committed"
        if step == "drained":
            return {"read_only": "aborted", "ssh_cut": "committed"}.get(fault)
        return None if step in ("surveyed", "locked", "draining") else "committed"
    if fault == "both_killed":
        return holds.TRANSACTION_STEPS[step][0]
    if fault in ("transaction_killed", "power_cut"):
        return "aborted" if step in ("staging", "prepared") else "rolled_back"
    if step == "rolling_back":
        return "rollback_failed" if fault == "read_only" else "rolled_back"
    if fault == "read_only":
        return "committed" if step in ("written", "watching") else "rolled_back"
    if fault == "disk_full":
        return "aborted" if step == "staging" else "committed"
    return "committed"


@pytest.mark.parametrize(
    ("cells", "cell"), [pytest.param(cells, cell, id=str(cell)) for cells in ROUNDS for cell in cells]
)
def test_cell(site, play, cells, cell):
    played = play(cells)
    node, after = played.nodes[cell], played.aftermath[cell]
    print(f"{cell}: exit status {played.first.rc}, {after}")

    assert after.boots
    assert after.env_file in (rounds.ORIGINAL, rounds.CONVERTED)
    if after.phase in (None, "aborted", "rolled_back"):
        assert after.env_file == rounds.ORIGINAL
    if after.stopped:
        assert cell.fault == "both_killed" and after.cordoned
    if cell.fault == "power_cut":
        assert not after.crashed_since_boot
    if after.phase != "committed":
        assert played.first.rc != 0
    if cell.fault in ("transaction_killed", "disk_full", "read_only") and after.phase in (None, "aborted"):
        assert not after.cordoned
    assert "Traceback" not in played.first.output
    assert played.fewest_ready == 1  # the budget's floor, so pods did move

    assert played.second.rc == 0
    live, stored = node.live_config(), node.object()
    assert (live["cpuManagerPolicy"], live["reservedSystemCPUs"], live["maxPods"]) == ("static", "0", 90)
    assert node.cpu_manager_state()["policyName"] == "static"
    assert not node.is_cordoned() and rounds.ANNOTATION not in stored["metadata"].get("annotations", {})
    assert site.get("configmaps", rounds.LOCK) is None
    assert not node.run("find /etc/default /etc/kubernetes /var/lib/kubelet -maxdepth 2 -name '*.nodeops-*'").stdout

    # `rollback` would still reach the file as it was before the first run.
    (change,) = [record for record in holds.records(node) if record["phase"] == "committed" and record["files"]]
    backups = {entry["path"]: entry["before"] for entry in change["files"]}
    assert backups[holds.ENV_FILE] == hashlib.sha256(rounds.ORIGINAL.encode()).hexdigest()
    assert after.phase in expected_phases(cell)
