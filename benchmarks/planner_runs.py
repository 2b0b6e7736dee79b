"""The timed calls of the planner. `python -m benchmarks.planner_runs COLLECTIONS FUNCTION ARGUMENTS` makes one.

The collection is imported late, since a process can have only one release of it.
"""

import importlib
import json
import os
import resource
import sys
import time
from collections.abc import Iterator
from functools import partial
from itertools import islice
from statistics import median
from types import ModuleType

from benchmarks.clusters import PODS_PER_NODE, objects

PAGE_SIZE = 500
WAVE = 10


def ours(name: str) -> ModuleType:
    return importlib.import_module(f"ansible_collections.nodeops.cpu_manager.plugins.plugin_utils.{name}")


def changes_to(millicores: int, nodes: int) -> dict:
    change = ours("_planning").NodeChange
    return {f"node-{number:04}": change(millicores, hardware=f"kind-{number % 2}") for number in range(nodes)}


def peak_mib() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def watcher_peak_mib(cluster: object) -> int:
    """A question for the watching process."""
    return peak_mib()


def plan(nodes: int, before: int, after: int, repeats: int = 1) -> dict:
    """From pages of JSON, as from an API server, to waves. `before` and `after` are each node's millicores."""
    planning, remaining, texts = ours("_planning"), objects(nodes, before), []
    while items := list(islice(remaining, PAGE_SIZE)):
        texts.append(json.dumps({"items": items}, separators=(",", ":")))
    changes, parsing = changes_to(after, nodes), []

    def parsed() -> Iterator[dict]:
        for text in texts:
            started = time.process_time()
            page = json.loads(text)
            parsing.append(time.process_time() - started)
            yield from page["items"]

    started = time.process_time()
    for _ in range(repeats):
        made = planning.plan_waves(
            planning.cluster_from_objects(parsed()), changes, planning.PlanOptions(max_unavailable="10%")
        )
    return {
        "parsing": sum(parsing) / repeats,
        "planning": (time.process_time() - started - sum(parsing)) / repeats,
        "verdict": made.verdict,
        "waves": len(made.waves),
        "peak_mib": peak_mib() - sum(map(len, texts)) // 2**20,
    }


def check_waves(kubeconfig: str, nodes: int, rounds: int, watched: bool) -> dict:
    """The median seconds of the check before a wave, and the watching process's peak memory.

    Before each check, as after a real wave, its nodes and pods change.
    """
    planning, api = ours("_planning"), ours("_cluster.connection").connect({"kubeconfig": kubeconfig}, {})
    changes, options = changes_to(36000, nodes), planning.PlanOptions(max_unavailable="10%")
    address = ours("_fleet.cluster_cache").start(api, os.getpid(), PODS_PER_NODE * nodes) if watched else None

    def check(wave: list[str]) -> float:
        started = time.monotonic()
        question = partial(planning.check_wave, wave_nodes=wave, changes=changes, options=options)
        found = ours("_fleet.cluster_cache").ask(address, question) if address else question(planning.read_cluster(api))
        if found is None or found.verdict != "fits":
            sys.exit(f"This wave should fit: {found}")
        return time.monotonic() - started

    names, seconds = list(changes), []
    if watched:
        check(names[:WAVE])  # its one listing, which a rollout makes beside its first wave
    for number in range(1, rounds + 1):
        mark = {"metadata": {"annotations": {"round": f"{time.time()}"}}}
        for name in names[(number - 1) * WAVE : number * WAVE]:
            api.patch(f"/api/v1/nodes/{name}", mark)
        for pod in islice(api.items("/api/v1/pods"), PODS_PER_NODE * WAVE):
            api.patch("/api/v1/namespaces/{namespace}/pods/{name}".format(**pod["metadata"]), mark)
        seconds.append(check(names[number * WAVE : (number + 1) * WAVE]))
    question = importlib.import_module("benchmarks.planner_runs").watcher_peak_mib  # the watcher has another __main__
    return {
        "seconds": median(seconds),
        "watcher_mib": ours("_fleet.cluster_cache").ask(address, question) if address else None,
    }


if __name__ == "__main__":
    sys.path.insert(0, sys.argv[1])
    print(json.dumps(globals()[sys.argv[2]](*json.loads(sys.argv[3]))))
