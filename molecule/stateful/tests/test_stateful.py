"""The state machine of tests/stateful on real kubelets. A sample by default; SEQUENCES=30 plays on every layout."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.stateful.lab_world import CONFIG_FILES, LabWorld
from tests.stateful.machine import play

SEQUENCES = int(os.environ.get("SEQUENCES") or 1)
SEED = int(os.environ.get("SEED") or 2)  # its first sequence kills a rollout, audits, and resumes
LAYOUTS = list(CONFIG_FILES)[:SEQUENCES]


def share_of(layout):
    return len(range(LAYOUTS.index(layout), SEQUENCES, len(LAYOUTS)))


@pytest.fixture(scope="module")
def plays(site):
    """Side by side, since much of a sequence is waiting."""
    with contextlib.ExitStack() as stack:
        worlds = {layout: stack.enter_context(contextlib.closing(LabWorld(site, layout))) for layout in LAYOUTS}
        pool = stack.enter_context(ThreadPoolExecutor(len(LAYOUTS)))
        yield {
            layout: pool.submit(play, world.renewed, share_of(layout), runs=2, seed=f"{SEED}/{layout}", on_end=print)
            for layout, world in worlds.items()
        }


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_rules_hold(plays, layout):
    tally = plays[layout].result()
    print(tally)
    assert len(tally.sequences) == share_of(layout)
