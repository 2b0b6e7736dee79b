"""Plays generated clusters through the lab's real kube-scheduler, and scores the capacity verdicts.

Run it as root from the checkout: python -m benchmarks.scheduler
"""

import argparse
import json
import sys
import time
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import conftest  # noqa: F401 (makes the collection importable)

# isort: split
from tests.differential.cluster_cases import LARGE, MEDIUM, SMALL, UNUSUAL, draw
from tests.differential.scheduler_play import Result, play_all
from tests.lab.site import Site

LOGS = Path(".build/benchmarks")
# Each with how many clusters are played, and how many at once.
DRAWS = {"small": (SMALL, 200, 20), "unusual": (UNUSUAL, 100, 20), "medium": (MEDIUM, 12, 4), "large": (LARGE, 12, 4)}


def report(results: list[Result], small: bool) -> bool:
    """The goals for the mix of clusters and for `unknown` are those of the small ones."""

    def having(**fields: object) -> list[Result]:
        return [each for each in results if all(getattr(each, name) == value for name, value in fields.items())]

    fits, refused = having(verdict="fits"), having(verdict="does_not_fit")
    right_fits = having(verdict="fits", ending="finished")
    wrong_fits = [each for each in fits if each.ending != "finished"]
    failed = having(ending="stranded") + having(ending="stuck")
    # A blocked drain has a Pending replacement behind it, unless its budget never allows an eviction.
    stranding = [each for each in failed if each.ending == "stranded" or "budget_never_allows" not in each.codes]
    each_ending, near_capacity, unknown = (30, 50, 10) if small else (0, 0, 100)
    full = [each for each in results if abs(each.fullness - 1) <= 0.1]
    rows = [
        ("rollouts that finish", having(ending="finished"), results, each_ending, 100),
        ("rollouts that strand a pod", stranding, results, each_ending, 100),
        ("  and so block a drain", [each for each in stranding if each.ending == "stuck"], results, 0, 100),
        ("within 10% of capacity", full, results, near_capacity, 100),
        ("does_not_fit that is wrong", [each for each in refused if each not in failed], refused, 0, 0),
        ("fits that is right", right_fits, fits, 95, 100),
        ("unknown", having(verdict="unknown"), results, 0, unknown),
        (
            "wrong fits: live check warns",
            [each for each in wrong_fits if each.live_verdict != "fits"],
            wrong_fits,
            100 if wrong_fits else 0,
            100,
        ),
        ("wrong fits: live check refuses", having(verdict="fits", live_verdict="does_not_fit"), wrong_fits, 0, 100),
        ("wrong fits: a budget is broken", [each for each in wrong_fits if each.budget_broken], wrong_fits, 0, 0),
        ("live check refuses a good wave", [each for each in results if each.false_alarms], results, 0, 0),
        ("right fits: live check halts", [each for each in right_fits if each.doubts], right_fits, 0, 100),
    ]
    met = True
    for title, part, whole, least, most in rows:
        share = 100 * len(part) / len(whole) if whole else 0
        goal = f"at least {least}%" if least else f"at most {most}%" if most < 100 else ""
        missed = not least <= share <= most
        met &= not missed
        print(f"{title:32} {len(part):4} of {len(whole):<4} {share:5.1f}%  {goal}{'  MISSED' * missed}")
    for (verdict, ending), count in sorted(Counter((each.verdict, each.ending) for each in results).items()):
        print(f"  {verdict} and {ending}: {count}")
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2)
    for name, meaning in (
        ("unusual", "small clusters with pod affinity, ephemeral volumes, resizes and pods in doubt"),
        ("medium", "clusters of 30 to 100 nodes with those pods"),
        ("large", "clusters of more than 100 nodes"),
    ):
        parser.add_argument(f"--{name}", dest="draw", action="store_const", const=name, default="small", help=meaning)
    parser.add_argument("--clusters", type=int, help="200 small, 100 unusual, or 12 of the others")
    parser.add_argument("--at-once", type=int, help="20, or 4 medium or large ones")
    parser.add_argument("--resume", action="store_true", help=f"keep the clusters that the log in {LOGS} has")
    options = parser.parse_args()

    size, clusters, at_once = DRAWS[options.draw]
    path = LOGS / f"scheduler-{options.draw}.jsonl"
    LOGS.mkdir(parents=True, exist_ok=True)
    cases = [draw(options.seed, number, size) for number in range(options.clusters or clusters)]
    earlier = path.read_text().splitlines() if options.resume and path.exists() else []
    known = {result.case: result for result in (Result(**json.loads(line)) for line in earlier)}
    results = [known[case.name] for case in cases if case.name in known]
    with Site("scheduler-bench") as site, path.open("a" if options.resume else "w") as log:
        started = time.monotonic()
        for result in play_all(site, [case for case in cases if case.name not in known], options.at_once or at_once):
            results.append(result)
            print(json.dumps(asdict(result)), file=log, flush=True)
        seconds = time.monotonic() - started
    print(f"{len(results)} clusters of seed {options.seed} in {seconds:.0f} s; each is a line of {path}")
    return 0 if report(results, options.draw == "small") else 1


if __name__ == "__main__":
    sys.exit(main())
