# Copyright (c) The nodeops.cpu_manager maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

DOCUMENTATION = r"""
module: rancher_kubelet_args
short_description: Patch the kubelet arguments of an RKE1 cluster that Rancher manages
version_added: 0.1.0
author: nodeops.cpu_manager maintainers (!UNKNOWN)
description:
  - Changes C(services.kubelet.extraArgs) in the cluster's object in Rancher, and in the same write has Rancher drain
    and change one node at a time. Rancher then changes every node of the cluster; the module does not wait for it.
  - It reads no node, so it cannot tell whether the kubelets will start, and resets no state. The C(rollout) playbook
    makes the same patch, and does both.
  - Refuses a cluster with Windows support whose Windows workers would inherit the change for lack of C(win_extra_args).
  - Records what it replaced in an annotation, for the C(rollback) playbook.
  - The connection options lead to the cluster that runs Rancher, not to the one that is changed.
extends_documentation_fragment:
  - nodeops.cpu_manager.cluster
  - nodeops.cpu_manager.attributes
  - nodeops.cpu_manager.settings
  - nodeops.cpu_manager.drain
options:
  cluster:
    description: The cluster's id in Rancher, such as V(c-abcde).
    type: str
    required: true
  allow_pending_reset:
    description: Make a change after which kubelets may loop until their state is reset, such as one of policy.
    type: bool
    default: false
  drain:
    description: Have Rancher drain each node, and not only cordon it.
    type: bool
    default: true
  drain_timeout:
    description: Seconds for Rancher's drain of one node. More than V(10800) counts as that.
    type: int
    default: 600
seealso:
  - module: nodeops.cpu_manager.kubelet_args_file
"""

EXAMPLES = r"""
- name: Align devices and CPUs on every node
  nodeops.cpu_manager.rancher_kubelet_args:
    kubeconfig: ~/.kube/rancher-local.yaml
    cluster: c-abcde
    settings:
      topologyManagerPolicy: best-effort
  run_once: true
"""

RETURN = r"""
before:
  description: The settings that the object gave.
  returned: success
  type: dict
  sample: {}
after:
  description: The settings that it gives now, or would.
  returned: success
  type: dict
  sample: {topologyManagerPolicy: best-effort}
reset_required:
  description: Whether kubelets may refuse their state files after this change.
  returned: success
  type: bool
findings:
  description: Why the change was refused, each with C(code), C(severity), C(node), C(message) and C(remedy).
  returned: failure
  type: list
  elements: dict
"""
