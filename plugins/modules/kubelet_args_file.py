# Copyright (c) The nodeops.cpu_manager maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

DOCUMENTATION = r"""
module: kubelet_args_file
short_description: Patch the kubelet's CPU manager settings in one file
version_added: 0.1.0
author: nodeops.cpu_manager maintainers (!UNKNOWN)
description:
  - Changes kubelet settings in one named file, and keeps its comments, order, line endings, owner, mode and symlinks.
  - Needs no kubelet on the host, so it also suits C(cluster.yml) on the controller and images that are being built.
  - Results and diffs hold only the settings that this collection manages, never other text of the file.
extends_documentation_fragment:
  - nodeops.cpu_manager.attributes
  - nodeops.cpu_manager.permissions
  - nodeops.cpu_manager.settings
options:
  path:
    description: The file to patch, on the host.
    type: str
    required: true
  format:
    description:
      - What kind of file it is. A format that the content contradicts is refused.
    type: str
    default: auto
    choices:
      auto: Tell from the content, then from the path. Fails if neither makes it evident.
      kubelet_config: A KubeletConfiguration file or drop-in, in YAML or JSON.
      env_file: A file that systemd reads with C(EnvironmentFile=), such as C(/etc/default/kubelet).
      systemd_unit: A unit file or drop-in, with flags in C(ExecStart=) or C(Environment=).
      k3s_config: The C(config.yaml) of K3s or RKE2, or one of its drop-ins.
      rke_cluster: RKE's C(cluster.yml), also as Rancher's cluster editor shows it.
      openshift3_node_config: The C(node-config.yaml) of OpenShift 3.
  variable:
    description:
      - For V(env_file) and V(systemd_unit), the variable that takes new flags.
        A flag that exists is changed where it is.
      - By default C(KUBELET_EXTRA_ARGS), or the file's only variable for kubelet arguments.
        In a unit file with an C(ExecStart=) that does not assign C(KUBELET_EXTRA_ARGS), the end of that line.
    type: str
  backup:
    description: Keep a copy of the file from before the change.
    type: bool
    default: false
  create:
    description: Create the file if it does not exist.
    type: bool
    default: false
notes:
  - O(mode), O(owner) and O(group) are also set on a file that exists.
  - This module sees one file. It restarts nothing, does not reload systemd,
    and does not check that the kubelet would start.
  - A kubelet does not start after a change of policy until its state file is reset.
    M(nodeops.cpu_manager.kubelet_apply) edits, resets and restarts as one transaction.
  - A flag overrides the configuration file, and a map flag such as C(--kube-reserved) replaces that file's whole map.
seealso:
  - module: nodeops.cpu_manager.kubelet_args
  - module: nodeops.cpu_manager.cpu_manager_state
"""

EXAMPLES = r"""
- name: Set the static policy in a machine image
  nodeops.cpu_manager.kubelet_args_file:
    path: /etc/kubernetes/kubelet/kubelet-config.json
    settings:
      cpuManagerPolicy: static
      reservedSystemCPUs: "0,1"

- name: Patch RKE's cluster.yml on the controller
  nodeops.cpu_manager.kubelet_args_file:
    path: "{{ playbook_dir }}/cluster.yml"
    format: rke_cluster
    backup: true
    settings:
      cpuManagerPolicy: static
      kubeReserved:
        cpu: 500m
  delegate_to: localhost
  become: false
  run_once: true

- name: Remove a feature gate and keep the others
  nodeops.cpu_manager.kubelet_args_file:
    path: /etc/default/kubelet
    format: env_file
    settings:
      featureGates:
        CPUManager: null
"""

RETURN = r"""
path:
  description: The file.
  returned: success
  type: str
  sample: /etc/default/kubelet
format:
  description: The format that was used.
  returned: success
  type: str
  sample: env_file
before:
  description: The settings that the file held.
  returned: success
  type: dict
  sample: {"kubeReserved": {"memory": "1Gi"}}
after:
  description: The settings that it holds now, or would hold in check mode.
  returned: success
  type: dict
  sample: {"cpuManagerPolicy": "static", "kubeReserved": {"cpu": "500m", "memory": "1Gi"}}
backup_file:
  description: The copy of the file from before the change.
  returned: when O(backup=true) and an existing file was changed
  type: str
findings:
  description: Why the task failed, each with C(code), C(severity), C(node), C(message) and C(remedy).
  returned: failure
  type: list
  elements: dict
"""
