"""Peak memory of `capacity_info` against a real API server that holds 5,000 nodes and 150,000 pods.

It takes the lab alone, and the API server needs about 10 GiB. Run it as: python -m benchmarks.live_planning
"""

import argparse
import base64
import contextlib
import http.client
import json
import os
import signal
import sys
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from benchmarks.planning import objects
from tests.lab import places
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
def controllers_held() -> Iterator[None]:
    """They would remove pods that have no owner and no kubelet. The lab starts them anew afterwards."""
    keeper = int(places.KEEPER_PID.read_text())
    children = [
        int(pid) for path in Path(f"/proc/{keeper}/task").glob("*/children") for pid in path.read_text().split()
    ]
    held = [pid for pid in children if Path(f"/proc/{pid}/comm").read_text().startswith(("kube-sched", "kube-contr"))]
    for pid in held:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in held:
            os.kill(pid, signal.SIGKILL)


@contextlib.contextmanager
def filled(site: Site, nodes: int) -> Iterator[None]:
    """Written straight into the lab's etcd, which is many times faster than the API."""
    try:
        remaining = objects(nodes)
        with site.network():
            while batch := list(islice(remaining, OPERATIONS)):
                call_etcd("txn", {"success": [put(item) for item in batch]})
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


def measure(site: Site, nodes: int) -> int:
    changes = {f"node-{number:04}": {"allocatable_cpu": "36"} for number in range(nodes)}
    options = {"kubeconfig": str(site.kubeconfig), "changes": changes, "max_unavailable": "10%"}
    tasks = [
        {"nodeops.cpu_manager.capacity_info": options, "register": "plan"},
        {"ansible.builtin.debug": {"msg": "{{ plan.verdict }} in {{ plan.waves | length }} waves"}},
    ]
    started = time.monotonic()
    run = site.start_playbook([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}])
    _, status, usage = os.wait4(run.process.pid, 0)  # covers the workers, which Ansible has waited for
    if status != 0 or '"fits in' not in run.output:
        sys.exit(run.output[-3000:])
    print(f"{nodes} nodes: {time.monotonic() - started:.0f} s in all, {usage.ru_utime + usage.ru_stime:.0f} s of CPU")
    return usage.ru_maxrss // 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    nodes = parser.parse_args().nodes
    with Site("live-planning", alone=True) as site, controllers_held(), filled(site, nodes):
        print("The cluster is loaded.", flush=True)
        peak = measure(site, nodes)
    print(f"peak memory {peak} MiB (at most {LIMIT_MIB})")
    return 0 if peak <= LIMIT_MIB else 1


if __name__ == "__main__":
    sys.exit(main())
