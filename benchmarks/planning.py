"""Times the planner against parsing the same JSON, and against release 0.1.0. Times are CPU seconds.

Run it from the checkout: python -m benchmarks.planning
"""

import argparse
import sys
from statistics import median

from benchmarks.ratios import judge
from benchmarks.release import EARLIER, NO_WORSE, NOW, in_process_of

ROOMY = (39500, 36000)
# Pods request about 19,700m a node. How many simulations a plan needs is partly luck, so several are added up.
TIGHT = ((22000, 21000), (22500, 21500), (23000, 22000))


def roomy(rounds: int) -> bool:
    """These have capacity to spare, so they are not scored."""
    runs = [
        [
            in_process_of(NOW, "plan", 500, *ROOMY, 10),
            in_process_of(NOW, "plan", 5000, *ROOMY),
            in_process_of(EARLIER, "plan", 5000, *ROOMY),
        ]
        for _ in range(rounds)
    ]
    print(f"  500 nodes, 5,000, and 5,000 with {EARLIER}: {runs[0]}")
    if {run["verdict"] for each in runs for run in each} != {"fits"}:
        sys.exit("These clusters should fit.")

    def ratio(first: int, second: int, key: str, other_key: str = "") -> float:
        return median(each[first][key] / each[second][other_key or key] for each in runs)

    met = [
        judge("Planning 5,000 nodes, against parsing them", ratio(1, 1, "planning", "parsing"), 5),
        judge("Planning 5,000 nodes, against 500", ratio(1, 0, "planning"), 12),
        judge(f"Planning 5,000 nodes, against {EARLIER}", ratio(1, 2, "planning"), NO_WORSE),
        judge(f"Its peak memory, against {EARLIER}", ratio(1, 2, "peak_mib"), NO_WORSE),
    ]
    return all(met)


def tight() -> bool:
    seconds = dict.fromkeys((NOW, EARLIER), 0.0)
    for millicores in TIGHT:
        for release in seconds:
            run = in_process_of(release, "plan", 500, *millicores)
            print(f"  {release}, {millicores[1]}m a node: {run}", flush=True)
            seconds[release] += run["planning"]
    return judge(f"Scored plans of 500 tight nodes, against {EARLIER}", seconds[NOW] / seconds[EARLIER], 0.25)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="the median of their ratios counts")
    return 0 if all([roomy(parser.parse_args().rounds), tight()]) else 1


if __name__ == "__main__":
    sys.exit(main())
