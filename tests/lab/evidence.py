"""What scenarios observe about a run, by other means than the collection's own."""

import contextlib
import json
import re
import subprocess
import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from . import parts, workloads
from .node import Node
from .playbooks import Result
from .site import Site
from .waiting import wait_until

STATIC = {"cpu_manager_policy": "static", "cpu_manager_reserved_cpus": "0"}
_OUR_PLACES = (
    "/etc/default /etc/sysconfig /etc/kubernetes /etc/systemd /usr/lib/systemd/system /var/lib/nodeops-cpu-manager"
)


def fingerprint(node: Node) -> str:
    """Equal before and after only if the kubelet was not restarted and none of its files was written."""
    # The kubelet saves its state again whenever a pod comes or goes, so those files count by their content.
    listing = (
        f"find {_OUR_PLACES} /var/lib/kubelet/*.yaml /var/lib/kubelet/*.env -type f | sort"
        " | xargs -r stat -c '%n %i %y %a %s'; sha256sum /var/lib/kubelet/memory_manager_state"
        " /var/lib/kubelet/cpu_manager_state; pgrep -x kubelet"
    )
    return node.run(listing, check=False).stdout


@contextlib.contextmanager
def nothing_changes(site: Site, *nodes: Node) -> Iterator[None]:
    nodes = nodes or tuple(site.nodes)
    before, writes = [fingerprint(node) for node in nodes], site.writes()
    yield
    assert [fingerprint(node) for node in nodes] == before
    assert site.writes() == writes


def report_of(result: Result) -> dict:
    """The JSON that this run wrote. Read it before the next run of the same playbook."""
    path = re.search(r"^Report: .* and (\S+\.json)$", result.output, re.MULTILINE)
    assert path, "the run printed no report"
    with open(path[1]) as stream:
        return json.load(stream)


def statuses(report: dict) -> dict[str, str]:
    return {node["host"]: node["status"] for node in report["nodes"]}


def findings(report: dict, code: str) -> list[dict]:
    return [finding for finding in report["findings"] if finding["code"] == code]


def module_runs(site: Site, result: Result) -> dict[str, int]:
    """By host, from the SSH commands that a run with -vvv printed. Each module run is one `sudo`."""
    counts = Counter(re.findall(r"^<([^>]+)> SSH: EXEC .*BECOME-SUCCESS", result.output, re.MULTILINE))
    return {node.name: counts[node.address] + counts[node.name] for node in site.nodes}


@dataclass
class Availability:
    """`lowest` is the fewest pods that were Ready, and not being deleted, at any moment."""

    ready: dict[str, bool] = field(default_factory=dict)
    lowest: int | None = None


@contextlib.contextmanager
def availability(site: Site, app: str) -> Iterator[Availability]:
    """Follows every event of the workload's pods. The watch does not survive a stop of the API server."""
    expected = {pod["metadata"]["uid"] for pod in site.pods(app)}
    path = f"/api/v1/namespaces/{site.namespace}/pods?watch=1&resourceVersion=0&labelSelector=app%3D{app}"
    command = [parts.kubectl(), f"--kubeconfig={site.plane.kubeconfig}", "get", "--raw", path]
    with site.network():
        watch = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    seen = Availability()

    def follow() -> None:
        for event in map(json.loads, watch.stdout):
            metadata = event["object"]["metadata"]
            alive = event["type"] != "DELETED" and "deletionTimestamp" not in metadata
            seen.ready[metadata["uid"]] = alive and workloads.is_ready(event["object"])
            if expected <= set(seen.ready):
                count = sum(seen.ready.values())
                seen.lowest = count if seen.lowest is None else min(seen.lowest, count)

    follower = threading.Thread(target=follow, daemon=True)
    follower.start()
    try:
        wait_until(lambda: seen.lowest is not None, f"the watch on {app}")
        yield seen
        assert watch.poll() is None, "the watch ended early"
    finally:
        watch.terminate()
        follower.join()
