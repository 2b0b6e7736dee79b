"""`pin_verdict` against real kubelets, on cases drawn from a seed.

DIFFERENTIAL_SEED, DIFFERENTIAL_NODES (for each version) and DIFFERENTIAL_VERSIONS (with commas) change the draw.
DIFFERENTIAL_RECORD names a file to which each case is added with what the kubelet did, in the form of the fixtures.
"""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.filter.pin_verdict import pin_verdict

from tests.differential.admission_cases import Cases
from tests.lab.admission_probe import AdmissionProbe, ProbeNode
from tests.lab.site import Site
from tests.lab.start_probe import MEMORY_STATE, STATE
from tests.unit.admission.cases import disagreements

SEED = os.environ.get("DIFFERENTIAL_SEED", "1")
NODES = int(os.environ.get("DIFFERENTIAL_NODES", "2"))
VERSIONS = os.environ.get("DIFFERENTIAL_VERSIONS", "1.29.4,1.32.3,1.34.3").split(",")
RECORD = os.environ.get("DIFFERENTIAL_RECORD")
DRAWS = [(version, number) for number in range(NODES) for version in VERSIONS]


def play(probe: AdmissionProbe, version: str, number: int) -> list[dict]:
    """One row for each start of the node's kubelet."""
    cases = Cases(f"{SEED}/{version}/{number}", version)
    restarts = number % 4 == 1
    case = cases.draw(pods=5 if restarts else 12)
    if restarts:
        # One more pod makes the kubelet drop what a rejected one has left in its state.
        case["pods"].append({"metadata": {"name": "last"}, "spec": {"containers": [{"name": "app"}]}})
    with probe.node() as node:
        node.boot(case)
        offered = node.offer(case["pods"], spaced=restarts)
        rows = [{"case": case, "observed": [fate for _, fate in offered]}]
        return rows + [restart(node, cases, case, offered)] if restarts else rows


def restart(node: ProbeNode, cases: Cases, before: dict, offered: list[tuple[dict, dict]]) -> dict:
    """The pods that were admitted are still there when the kubelet starts again, and then more arrive."""
    case = cases.after_restart(before, {"state": node.read(STATE), "memory_state": node.read(MEMORY_STATE)})
    node.power_off()
    present, manifests = [], []
    for manifest, (pod, fate) in zip(before["pods"], offered, strict=True):
        if fate["admitted"]:
            present.append(pod)
            manifests.append({**manifest, "metadata": {**manifest["metadata"], "uid": pod["metadata"]["uid"]}})
        else:
            node.delete(pod)
    later = cases.pods(case["config"], 3)
    observed = node.boot(case, present) + [fate for _, fate in node.offer(later)]
    return {"case": {**case, "pods": manifests + later, "present_at_start": len(present)}, "observed": observed}


@pytest.fixture(scope="module")
def plays():
    # A kubelet can sit on a pod's status for ten seconds, so several nodes wait side by side.
    with Site("admissions") as site, ThreadPoolExecutor(3) as pool:
        probe = AdmissionProbe(site)
        yield {draw: pool.submit(play, probe, *draw) for draw in DRAWS}
        pool.shutdown(cancel_futures=True)


@pytest.mark.parametrize(("version", "number"), DRAWS)
def test_each_pod_gets_what_a_real_kubelet_gives_it(plays, version, number):
    rows = plays[version, number].result()
    if RECORD:
        with open(RECORD, "a") as file:
            file.writelines(json.dumps(row, separators=(",", ":")) + "\n" for row in rows)
    for row in rows:
        assert not disagreements(row["case"], pin_verdict(row["case"])["pods"], row["observed"]), json.dumps(row)
