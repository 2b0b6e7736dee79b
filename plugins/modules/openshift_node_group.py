# Copyright (c) The nodeops.cpu_manager maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

DOCUMENTATION = r"""
module: openshift_node_group
short_description: Derive an OpenShift 3 node group with other kubelet settings
version_added: 0.1.0
author: nodeops.cpu_manager maintainers (!UNKNOWN)
description:
  - Copies a node group of OpenShift 3.10 or 3.11, a ConfigMap in C(openshift-node), with patched C(kubeletArguments).
  - Never edits a group that exists. The sync pods would restart all its kubelets within three minutes, undrained
    and with their old state.
  - Moves no node. The C(rollout) playbook and the C(node) role derive the same group, and move nodes to it.
  - Refuses settings that kubelet 1.11 lacks, and those that no machine could start with.
extends_documentation_fragment:
  - nodeops.cpu_manager.cluster
  - nodeops.cpu_manager.attributes
options:
  source:
    description: The node group to copy.
    type: str
    required: true
  name:
    description:
      - The name of the new group. If it exists with other content, the task fails.
      - By default it is the first source's name, C(-cpu-) and a hash of the content. A source that has the settings
        already is then returned itself.
    type: str
  settings:
    description:
      - KubeletConfiguration fields. One that is left out stays as it is, maps merge per key, and V(null) removes.
      - OpenShift 3 has C(cpuManagerPolicy), C(cpuManagerReconcilePeriod), C(kubeReserved), C(systemReserved) and
        C(featureGates).
    type: dict
    required: true
"""

EXAMPLES = r"""
- name: Make a group for new nodes that pin CPUs
  nodeops.cpu_manager.openshift_node_group:
    source: node-config-compute
    name: node-config-pinned
    settings:
      cpuManagerPolicy: static
      kubeReserved: {cpu: 500m}
  run_once: true
"""

RETURN = r"""
name:
  description: The group that has the settings.
  returned: success
  type: str
  sample: node-config-compute-cpu-5d41402a
settings:
  description: The settings in its C(kubeletArguments).
  returned: success
  type: dict
  sample: {cpuManagerPolicy: static, kubeReserved: {cpu: 500m}}
inventory:
  description: The group as an item of C(openshift_node_groups), with its node labels and the edits for these settings.
  returned: success
  type: dict
  sample:
    name: node-config-pinned
    labels: [node-role.kubernetes.io/compute=true]
    edits: [{key: kubeletArguments.cpu-manager-policy, value: [static]}]
findings:
  description: Why the task failed, each with C(code), C(severity), C(node), C(message) and C(remedy).
  returned: failure
  type: list
  elements: dict
"""
