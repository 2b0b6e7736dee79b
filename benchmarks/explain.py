"""Explaining one pod in a cluster of 500 nodes against one of 5.

The pod runs on a real node. Each other node has a Node object without a kubelet, 10 pods and a host in the inventory.
Run it as root from the checkout: python -m benchmarks.explain
"""

import argparse
import sys

import yaml

from benchmarks.ratios import judge, medians, seconds_of
from tests.lab import workloads
from tests.lab.errors import LabError
from tests.lab.evidence import report_of
from tests.lab.playbooks import Result
from tests.lab.site import Site
from tests.lab.waiting import wait_until

SMALL, LARGE = 5, 500
PODS_EACH = 10
MOST = 1.5
RECORDER = '#!/bin/sh\necho "$@" >>{log}\nexec ssh "$@"\n'


def grow(site: Site, earlier: int, nodes: int) -> None:
    names = [f"host-{number}" for number in range(earlier, nodes)]
    site.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}} for name in names)
    stay = {"tolerations": [{"operator": "Exists"}], "terminationGracePeriodSeconds": 0}
    site.apply(workloads.pod(f"{name}-{each}", nodeName=name, **stay) for name in names for each in range(PODS_EACH))
    # The controller manager gives each of them up once, and is busy until then.
    wait_until(lambda: sum("unreachable" in str(node) for node in site.get("nodes")) == nodes - 1, "the nodes", 300, 2)
    # The addresses are in the site's own network, and nothing has them.
    hosts = {f"host-{number}": {"ansible_host": f"10.77.{site.ticket.subnet}.250"} for number in range(1, nodes)}
    (site.inventory / "others.yml").write_text(yaml.safe_dump({"workers": {"hosts": hosts}}))


def explain(site: Site) -> Result:
    log, recorder = site.directory / "ssh.log", site.directory / "recorder"
    log.write_text("")
    recorder.write_text(RECORDER.format(log=log))
    recorder.chmod(0o755)
    variables = {"cpu_manager_pods": f"{site.namespace}/pinned"}
    result = site.playbook("explain", vars=variables, env={"ANSIBLE_SSH_EXECUTABLE": str(recorder)})
    if [pod["verdict"] for pod in report_of(result)["pods"]] != ["pinned"]:
        raise LabError(f"The pod was not found pinned:\n{result.output}")
    logins = log.read_text().splitlines()
    if not logins or not all(f" {site.node('real').address} " in login for login in logins):
        raise LabError(f"Not just the pod's node was visited: {logins}")
    return result


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds, seconds = parser.parse_args().rounds, {}
    with Site("explain-bench", alone=True) as site:
        site.add_nodes("real", topology="2x8x2", config={"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"})
        site.apply(workloads.pod("pinned", cpu=2, guaranteed=True), wait=True)
        for earlier, nodes in ((1, SMALL), (SMALL, LARGE)):
            grow(site, earlier, nodes)
            seconds |= medians({f"{nodes} nodes": lambda: seconds_of(lambda: explain(site))}, rounds)
    print("Only the pod's node was visited.")
    small, large = seconds.values()
    return 0 if judge(f"Explaining one pod, {LARGE} nodes against {SMALL}", large / small, MOST) else 1


if __name__ == "__main__":
    sys.exit(main())
