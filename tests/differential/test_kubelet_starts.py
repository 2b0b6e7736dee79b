"""`start_verdict` against real kubelets, on cases drawn from a seed.

DIFFERENTIAL_SEED, DIFFERENTIAL_COUNT (cases for each version) and DIFFERENTIAL_VERSIONS (with commas) change the draw.
"""

import json
import os

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.filter.start_verdict import start_verdict
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.log_lines import state_file_blamed

from tests.differential.start_cases import Cases
from tests.lab.start_probe import try_start

SEED = os.environ.get("DIFFERENTIAL_SEED", "1")
COUNT = int(os.environ.get("DIFFERENTIAL_COUNT", "12"))
VERSIONS = os.environ.get("DIFFERENTIAL_VERSIONS", "1.25.3,1.29.4,1.32.3,1.34.3").split(",")

KEY_OF_FILE = {"cpu_manager_state": "state", "memory_manager_state": "memory_state"}


def start_and_compare(case: dict) -> tuple[dict, dict]:
    verdict, observed = start_verdict(case), try_start(case)
    story = json.dumps({"case": case, "observed": observed, "verdict": verdict})
    uncertain = any(
        finding["code"] == "reserved_cpus_uncertain" and finding["severity"] == "warning"
        for finding in verdict["findings"]
    )
    # These cases give the model every input, so only a pick that cannot be foretold excuses "cannot tell".
    if not (uncertain and verdict["starts"] is None):
        assert verdict["starts"] == observed["starts"], story
    if observed["starts"] and not uncertain:
        assert verdict["reserved_cpus"] == observed["reserved_cpus"], story
    if verdict["reset_fixes"] and not observed["starts"]:
        assert state_file_blamed(observed["error"]) in verdict["resets"], story
    return verdict, observed


@pytest.mark.parametrize("number", range(COUNT))
@pytest.mark.parametrize("version", VERSIONS)
def test_the_verdict_is_what_a_real_kubelet_does(version, number):
    cases = Cases(f"{SEED}/{version}/{number}", version)
    case = cases.draw()
    verdict, observed = start_and_compare(case)

    if verdict["resets"]:
        # Both ways: a reset is enough if the verdict says so, and is not if it does not.
        _, after_reset = start_and_compare({**case, **{KEY_OF_FILE[name]: None for name in verdict["resets"]}})
        assert after_reset["starts"] == verdict["reset_fixes"], json.dumps(case)
    elif observed["starts"] and cases.chance(0.3):
        start_and_compare({**case, "state": observed["state_after"], "memory_state": observed["memory_state_after"]})
