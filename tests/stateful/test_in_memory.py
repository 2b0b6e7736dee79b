"""A sample by default. SEQUENCES=2000 draws more, and SEED others."""

import os

from .machine import play
from .memory_world import memory_worlds

SEQUENCES = int(os.environ.get("SEQUENCES") or 30)
SEED = int(os.environ.get("SEED") or 0)


def test_the_rules_hold(tmp_path):
    tally = play(memory_worlds(tmp_path), SEQUENCES, runs=3, seed=SEED)
    print(tally)
    assert len(tally.sequences) >= SEQUENCES
    assert all(tally.counts[f"rollout: {end}"] for end in ("succeeded", "failed", "killed"))
