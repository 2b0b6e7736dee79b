# Copyright (c) The nodeops.cpu_manager maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
DOCUMENTATION = r"""
module: pinning_info
short_description: Tell whether pods are pinned, why not, and who else may run on their CPUs
description:
  - Returns as data what the playbook C(nodeops.cpu_manager.explain) prints. C(docs/explain.md) describes each field.
  - It reads the task's host, and answers for that host's Node. Pods on other nodes are left out.
  - A pod that is not pinned is an answer. A name or selector that matches no pod in the cluster is an error.
version_added: 0.2.0
author: nodeops.cpu_manager maintainers (!UNKNOWN)
extends_documentation_fragment:
  - nodeops.cpu_manager.attributes.info
  - nodeops.cpu_manager.cluster
  - nodeops.cpu_manager.node
options:
  pods:
    description: Names, each as V(NAMESPACE/NAME) or V(NAMESPACE/KIND/NAME), or else a label selector.
    type: list
    elements: str
  manifest:
    description: A YAML or JSON file on the controller, of workloads that are not yet applied.
    type: path
  read_node:
    description:
      - With V(false) no host is read, and no root is needed. The answers are then for all nodes, from the API alone.
      - That tells why a pod is not pinned, but cannot confirm that one is.
    type: bool
    default: true
seealso:
  - module: nodeops.cpu_manager.kubelet_info
  - plugin: nodeops.cpu_manager.pin_verdict
    plugin_type: filter
"""

EXAMPLES = r"""
- name: Look at the database's pods on this node
  nodeops.cpu_manager.pinning_info:
    pods: shop/statefulset/db
  become: true
  register: pinning

- name: Stop unless they are pinned
  ansible.builtin.assert:
    that: pinning.pods | rejectattr('verdict', 'eq', 'pinned') | length == 0

- name: What would become of a manifest? Ask the API alone
  nodeops.cpu_manager.pinning_info:
    manifest: db.yml
    read_node: false
  run_once: true
"""

RETURN = r"""
node:
  description: The host's Node, or null with O(read_node=false).
  type: str
  returned: success
pods:
  description: >-
    Those on that Node and those without a node, each with C(name), C(node), C(verdict), C(reason), C(containers) and
    C(findings).
  type: list
  elements: dict
  returned: success
workloads:
  description: Those of O(manifest), each with C(name), C(replicas), C(fit), C(fit_pinned), C(nodes) and C(findings).
  type: list
  elements: dict
  returned: success
isolation:
  description: What may run on the unreserved CPUs, as in the report. Null if the node was not read or reserves none.
  type: dict
  returned: success
findings:
  description: Those of the host, pods and workloads, each with C(code), C(severity), C(node), C(message) and C(remedy).
  type: list
  elements: dict
  returned: always
"""
