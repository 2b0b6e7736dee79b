"""The check before a wave, and the memory of `capacity_info`, against a real API server with 150,000 pods.

It takes the lab alone, and the API server needs about 10 GiB. Run it as: python -m benchmarks.live_planning
"""

import argparse
import base64
import contextlib
import http.client
import json
import os
import sys
import time
from collections.abc import Iterator
from itertools import islice

from benchmarks.clusters import NAMESPACES, objects
from benchmarks.ratios import judge
from benchmarks.release import EARLIER, NO_WORSE, NOW, environment_of, in_process_of
from tests.lab.site import Site

LIMIT_MIB = 2048
PREFIX_OF_KIND = {"Node": "minions", "Pod": "pods", "PodDisruptionBudget": "poddisruptionbudgets"}
OPERATIONS = 128  # the most that etcd takes in one transaction


def encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def call_etcd(method: str, body: dict) -> None:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", 2379, timeout=300)) as connection:
        connection.request("POST", f"/v3/kv/{method}", json.dumps(body))
        answer = connection.getresponse()
        if answer.status != 200:
            sys.exit(f"etcd answered {answer.status}: {answer.read(500)!r}")


def put(item: dict) -> dict:
    metadata = item["metadata"]
    key = "/".join(
        filter(None, ("/registry", PREFIX_OF_KIND[item["kind"]], metadata.get("namespace"), metadata["name"]))
    )
    return {"requestPut": {"key": encoded(key), "value": encoded(json.dumps(item, separators=(",", ":")))}}


@contextlib.contextmanager
def filled(site: Site, nodes: int) -> Iterator[None]:
    """Written straight into the lab's etcd, which is many times faster than the API."""
    try:
        remaining = objects(nodes)
        site.stop_api()
        with site.network():
            while batch := list(islice(remaining, OPERATIONS)):
                call_etcd("txn", {"success": [put(item) for item in batch]})
        site.start_api()
        yield
    finally:
        site.stop_api()
        with site.network():
            for prefix in PREFIX_OF_KIND.values():
                call_etcd(
                    "deleterange",
                    {"key": encoded(f"/registry/{prefix}/"), "range_end": encoded(f"/registry/{prefix}0")},
                )
        site.start_api()


def measure(site: Site, nodes: int, release: str) -> int:
    changes = {f"node-{number:04}": {"allocatable_cpu": "36"} for number in range(nodes)}
    options = {"kubeconfig": str(site.kubeconfig), "changes": changes, "max_unavailable": "10%"}
    tasks = [
        {"nodeops.cpu_manager.capacity_info": options, "register": "plan"},
        {"ansible.builtin.debug": {"msg": "{{ plan.verdict }} in {{ plan.waves | length }} waves"}},
    ]
    started = time.monotonic()
    run = site.start_playbook(
        [{"hosts": "localhost", "gather_facts": False, "tasks": tasks}], env=environment_of(release)
    )
    _, status, usage = os.wait4(run.process.pid, 0)  # covers the workers, which Ansible has waited for
    if status != 0 or '"fits in' not in run.output:
        sys.exit(run.output[-3000:])
    seconds, cpu = time.monotonic() - started, usage.ru_utime + usage.ru_stime
    print(f"  capacity_info, {release}: {seconds:.0f} s, {cpu:.0f} s of CPU, {usage.ru_maxrss // 1024} MiB", flush=True)
    return usage.ru_maxrss // 1024


def time_checks(site: Site, nodes: int, rounds: dict[str, int]) -> dict[str, dict]:
    with site.network():
        results = {
            release: in_process_of(release, "check_waves", str(site.kubeconfig), nodes, count, release == NOW)
            for release, count in rounds.items()
        }
    print(f"  the check before a wave, {nodes} nodes: {results}", flush=True)
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    nodes = parser.parse_args().nodes
    with Site("live-planning", alone=True) as site:
        site.stop_controllers()
        site.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}} for name in NAMESPACES)
        with filled(site, nodes // 10):
            small = time_checks(site, nodes // 10, {NOW: 5})
        with filled(site, nodes):
            large = time_checks(site, nodes, {NOW: 5, EARLIER: 1})
            peaks = {release: measure(site, nodes, release) for release in (NOW, EARLIER)}
    met = [
        judge(f"The check before a wave, against {EARLIER}", large[NOW]["seconds"] / large[EARLIER]["seconds"], 0.2),
        judge("The same, against a tenth of the nodes", large[NOW]["seconds"] / small[NOW]["seconds"], 1.5),
        judge("Peak memory of the watching process in MiB", large[NOW]["watcher_mib"], LIMIT_MIB),
        judge("Peak memory of capacity_info in MiB", peaks[NOW], LIMIT_MIB),
        judge(f"The same, against {EARLIER}", peaks[NOW] / peaks[EARLIER], NO_WORSE),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
