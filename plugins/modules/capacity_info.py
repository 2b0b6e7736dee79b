# Copyright (c) The nodeops.cpu_manager maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

DOCUMENTATION = r"""
module: capacity_info
short_description: Tell whether every drain can finish and every pod has a place afterwards
version_added: 0.1.0
author: nodeops.cpu_manager maintainers (!UNKNOWN)
description:
  - Plans the waves of a rollout and simulates them pod by pod, with each node as it will be after the change.
  - Runs on the controller, against the API server or against a file. It changes nothing.
  - The task succeeds whatever the verdict. Use C(failed_when) to stop on one.
extends_documentation_fragment:
  - nodeops.cpu_manager.cluster
  - nodeops.cpu_manager.attributes.info
options:
  changes:
    description:
      - The nodes to change, by Node name, each with what it will be afterwards. V({}) is a drain and restart alone.
      - C(allocatable_cpu) and C(allocatable_memory) are quantities such as V(500m) and V(14Gi). One left out stays.
      - C(hardware) is any name for the kind of machine. Each kind gets a canary.
      - To check exclusive CPUs under the static policy, add C(cpus), a list of C([id, socket, core, numa]), and
        C(reserved_cpus). Then C(allocatable_cpu) defaults to the CPUs that are not reserved.
      - With those two you can set C(full_pcpus_only), C(single_numa_node), C(pod_scope) and, since 0.2.0,
        C(strict_cpu_reservation) to V(true), and C(resets_state) to V(false) if the kubelet keeps its state file.
    type: dict
    required: true
  pinned:
    description:
      - The nodes that run the static policy today, by Node name, each with C(cpus), C(reserved_cpus) and the
        switches as in O(changes). A node of O(changes) with C(resets_state) at V(false) is one of them anyway.
      - With it, the plan warns of pinned pods that a drain can move to a node without the policy.
      - A node that is in both keeps this policy, unless O(changes) describes another.
    type: dict
    version_added: 0.2.0
  cluster_file:
    description:
      - A JSON or YAML file on the controller to read instead of a cluster. A relative path starts at the playbook.
      - Write it with C(kubectl get nodes,pods,pdb,pvc,pv,namespaces,storageclasses,runtimeclasses -A -o json). Without
        the last five kinds, a pod that depends on them makes the verdict V(unknown).
    type: path
  max_unavailable:
    description:
      - How many of the nodes in O(changes) may be out at once, as a count or a percentage such as V(10%).
      - A percentage is rounded down, but never to zero. Nodes that are down already count.
    type: raw
    default: 1
  max_nodes:
    description: Plan only the next this many nodes. The others are returned as RV(deferred).
    type: int
  drain:
    description:
      - Whether nodes are drained. If not, and on a single-node cluster, all pods stay and must be admitted again.
    type: bool
    default: true
  clear_completed:
    description: Assume that Completed pods are deleted before each restart.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Stop unless the workers can do without SMT
  nodeops.cpu_manager.capacity_info:
    changes:
      worker-1: {allocatable_cpu: 1500m}
      worker-2: {allocatable_cpu: 1500m}
      worker-3: {allocatable_cpu: 1500m}
    max_unavailable: 2
  register: capacity
  failed_when: capacity.verdict | default('') != 'fits'

- name: Check whole-core pinning against an export, with no cluster at hand
  nodeops.cpu_manager.capacity_info:
    cluster_file: cluster.json
    changes:
      worker-1:
        cpus: [[0, 0, 0, 0], [1, 0, 1, 0], [2, 0, 0, 0], [3, 0, 1, 0]]
        reserved_cpus: "0,2"
        full_pcpus_only: true
  register: capacity
"""

RETURN = r"""
verdict:
  description:
    - V(fits) if the simulated rollouts finish.
    - V(does_not_fit) if it is proven that a drain cannot finish, or that a pod has no place or is rejected.
    - V(unknown) otherwise. RV(findings) says why.
  returned: success
  type: str
  choices: [fits, does_not_fit, unknown]
waves:
  description:
    - The waves in order. Each takes at most one node whose change is in doubt.
    - If the verdict is V(does_not_fit), or the cluster as a whole may be too full, each has one node.
  returned: success
  type: list
  elements: dict
  contains:
    nodes:
      description: The names of its nodes.
      type: list
      elements: str
    canary:
      description: Whether it is the first node of its kind of hardware.
      type: bool
    zone:
      description: The zone of its nodes, or null.
      type: str
    cpu_headroom_millicores:
      description: The CPU left for displaced pods while the wave is out. Negative if some must wait.
      type: int
    moved_pods:
      description: How many pods leave its nodes in the simulation.
      type: int
deferred:
  description: The nodes that O(max_nodes) left out.
  returned: success
  type: list
  elements: str
findings:
  description: Errors first, each with C(code), C(severity), C(node), C(message) and C(remedy).
  returned: always
  type: list
  elements: dict
"""
