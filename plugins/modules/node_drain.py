# Copyright (c) The nodeops.cpu_manager maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

DOCUMENTATION = r"""
module: node_drain
short_description: Cordon, drain or release a Kubernetes node
version_added: 0.1.0
author: nodeops.cpu_manager maintainers (!UNKNOWN)
description:
  - Drains as C(kubectl drain --ignore-daemonsets) does. Evictions run concurrently, disruption budgets are retried
    until one deadline, and pods are tracked by UID.
  - Refuses before the cordon when a pod may not or can never be evicted, as with the pod that runs the playbook.
  - Records in a Node annotation whose cordon it is, so that a later run releases its own and keeps anyone else's.
extends_documentation_fragment:
  - nodeops.cpu_manager.cluster
  - nodeops.cpu_manager.attributes
  - nodeops.cpu_manager.drain
options:
  name:
    description: The name of the Node.
    type: str
    required: true
  state:
    description: What the node should be.
    type: str
    default: drained
    choices:
      drained: Cordoned, and running only DaemonSet and static pods. After a timeout the node stays cordoned.
      cordoned: Cordoned, with its pods left alone.
      released: Without this collection's annotation, and uncordoned if the cordon was this collection's.
  timeout:
    description: Seconds for the whole drain.
    type: int
    default: 600
  delete_completed:
    description: Also delete the node's Succeeded and Failed pods, and so their logs.
    type: bool
    default: false
  skip_wait_for_delete_timeout:
    description:
      - Stop waiting for a pod this many seconds after it should have gone.
      - V(0) waits until O(timeout), and refuses before the cordon if a pod is stuck terminating already.
    type: int
    default: 0
  check_budgets:
    description:
      - Refuse before the cordon if a budget allows no eviction even with all its pods healthy, or a pod has two.
      - A budget is waited for instead if an operator's own kind owns it or its pods, as the operator may lift it after
        the cordon. Turn this off for an operator that does so and owns neither.
    type: bool
    default: true
seealso:
  - module: nodeops.cpu_manager.node_verify
"""

EXAMPLES = r"""
- name: Drain the node
  nodeops.cpu_manager.node_drain:
    name: "{{ inventory_hostname }}"
    delete_emptydir_data: true
  register: drained

- name: Undo our cordon
  nodeops.cpu_manager.node_drain:
    name: "{{ inventory_hostname }}"
    state: released
"""

RETURN = r"""
cordoned:
  description: Whether the node is cordoned afterwards. After a release, V(true) means by someone else.
  returned: success
  type: bool
evicted:
  description: The pods that were evicted, or would be.
  returned: success, with O(state=drained)
  type: list
  elements: str
  sample: [shop/web-6d4cf56db6-7kx2p]
cleared:
  description: The finished pods that O(delete_completed) deleted, or would.
  returned: success, with O(state=drained)
  type: list
  elements: str
returned:
  description: Replacement pods that ignore the cordon and came back to the node. They are left running.
  returned: success, with O(state=drained)
  type: list
  elements: str
terminating:
  description: Deleted pods that still exist and were not waited for.
  returned: success, with O(state=drained)
  type: list
  elements: str
  version_added: 0.2.0
pods_before:
  description: What ran before the drain, to pass to M(nodeops.cpu_manager.node_verify). Its content is private.
  returned: with O(state=drained), unless refused before the cordon
  type: dict
findings:
  description: What was in the way, each with C(code), C(severity), C(node), C(message) and C(remedy).
  returned: failure
  type: list
  elements: dict
"""
