"""The proof that a changed node works, as one ordered list of checks.

`node_verify`, the playbooks and the platforms all run `CHECKS`. To add a check, add a function to that list.
"""

from __future__ import annotations

from . import kubelet_checks, node_checks, pod_checks
from .runner import Check, Expectation, Probe, Subject, Verification, each_node, until_passed

CHECKS: list[Check] = [
    Check("ready", "api", until_passed(kubelet_checks.ready), undoes=True),
    Check("configuration", "api", until_passed(kubelet_checks.configuration), undoes=True),
    Check("allocatable", "api", until_passed(kubelet_checks.allocatable), undoes=True),
    Check("static_pods", "api", each_node(pod_checks.static_pods), once=True),
    Check("pods", "api", pod_checks.pods),
    Check("workloads", "api", pod_checks.workloads, needs_open_node=True),
    Check("probe", "api", each_node(pod_checks.probe), once=True),
    Check("runtime", "api", until_passed(kubelet_checks.runtime)),
    Check("stable process", "node", each_node(node_checks.stable_process), undoes=True),
    Check("state file", "node", each_node(node_checks.state_file)),
    Check("next start", "node", each_node(node_checks.next_start)),
    Check("pinned cpusets", "node", each_node(node_checks.pinned_cpusets)),
    Check("isolation", "node", each_node(node_checks.isolation), undoes=True),
]

__all__ = ["CHECKS", "Check", "Expectation", "Probe", "Subject", "Verification", "each_node", "until_passed"]
