# Copyright (c) The nodeops.cpu_manager maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

DOCUMENTATION = r"""
module: node_verify
short_description: Prove that a node's kubelet and pods work after a change
version_added: 0.1.0
author: nodeops.cpu_manager maintainers (!UNKNOWN)
description:
  - A Node stays Ready while its kubelet crash-loops. This module waits for a Ready heartbeat newer than the restart,
    the expected live configuration and allocatable CPU, running static pods, and the other pods.
  - It fails naming what did not come back. What it could not check is reported as V(not_checked), never as passed.
extends_documentation_fragment:
  - nodeops.cpu_manager.cluster
attributes:
  check_mode:
    description: Can run in check mode.
    support: partial
    details: Runs no probe pod, and fails on rejected pods instead of creating them again.
  diff_mode:
    description: Shows what changes, or would change, in diff mode.
    support: none
options:
  name:
    description: The name of the Node.
    type: str
    required: true
  settings:
    description: The settings that the running kubelet must have, by KubeletConfiguration field name.
    type: dict
    default: {}
  restarted_at:
    description:
      - When the old kubelet had exited, in epoch seconds on the node's clock.
      - Without it a Ready condition left over from the old process passes.
    type: float
  allocatable_cpu:
    description: The allocatable CPU that the Node must report, such as V(3500m) or V(7).
    type: raw
  boot_id:
    description: The boot id that the Node must report, for use after a reboot.
    type: str
  pods_before:
    description:
      - The result of that name from M(nodeops.cpu_manager.node_drain).
      - With it, the pods that stayed must be Ready again and the evicted ones replaced. Without it, only pods that
        are stuck or were rejected since O(restarted_at) are found.
    type: dict
  static_pods:
    description:
      - Static pods that must exist, each as its manifest's C(metadata.name) or as C(namespace/name).
      - Those that the kubelet or the API server knows are checked anyway.
    type: list
    elements: str
    default: []
  timeout:
    description: Seconds to wait for the kubelet.
    type: int
    default: 180
  pods_timeout:
    description: Seconds for each wait for pods, that is static pods, pods that stayed, replacements and the probe.
    type: int
    default: 300
  watch_seconds:
    description: Seconds to keep watching for rejected pods when all looks well.
    type: int
    default: 5
  recreate_rejected:
    description:
      - Delete pods that the kubelet newly rejected, and create again those without a controller, once.
      - The definition of such a pod is kept in a Secret in its namespace until the new pod exists.
    type: bool
    default: false
  probe_image:
    description: An image with C(sh). If given, a short-lived Guaranteed pod must find itself on exclusive CPUs.
    type: str
  probe_namespace:
    description: The namespace of the probe pod.
    type: str
    default: default
  probe_cpus:
    description: The CPUs that the probe pod asks for. Under C(full-pcpus-only), give the number of threads in a core.
    type: int
    default: 1
seealso:
  - module: nodeops.cpu_manager.node_drain
"""

EXAMPLES = r"""
- name: Prove that the restarted kubelet runs the static policy
  nodeops.cpu_manager.node_verify:
    name: "{{ inventory_hostname }}"
    settings:
      cpuManagerPolicy: static
      reservedSystemCPUs: "0"
    allocatable_cpu: 7
    restarted_at: "{{ stopped_at.stdout }}"
    pods_before: "{{ drained.pods_before }}"
    probe_image: busybox:1.36
"""

RETURN = r"""
checks:
  description: One entry for each check.
  returned: when the Node could be read
  type: list
  elements: dict
  contains:
    name:
      description:
        - V(ready), V(configuration), V(allocatable), V(static_pods), V(pods), V(workloads), V(probe) or V(runtime).
        - V(stable process), V(state file), V(next start) and V(pinned cpusets) need a login on the node, so only the
          playbooks and roles make them.
      type: str
    result:
      description: V(passed), V(failed) or V(not_checked).
      type: str
    detail:
      description: What was seen, or why it was not checked.
      type: str
findings:
  description: What is wrong, each with C(code), C(severity), C(node), C(message) and C(remedy).
  returned: always
  type: list
  elements: dict
recreated:
  description: The rejected pods that O(recreate_rejected) dealt with.
  returned: when the Node could be read
  type: list
  elements: str
"""
