# Copyright (c) The nodeops.cpu_manager maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
DOCUMENTATION = r"""
module: kubelet_info
short_description: Read a node's kubelet and predict its next start
description:
  - Finds the kubelet from its unit, container and process, and reads its flags, files, state and CPUs in one visit.
  - With O(settings) or O(kubelet_version), the verdict is about that case, with the state files as they are.
version_added: 0.1.0
author: nodeops.cpu_manager maintainers (!UNKNOWN)
extends_documentation_fragment:
  - nodeops.cpu_manager.attributes.info
  - nodeops.cpu_manager.node
options:
  settings:
    description: Predict the start with these settings applied; see M(nodeops.cpu_manager.kubelet_args).
    type: dict
  kubelet_version:
    description: Predict the start of this version. Quote it.
    type: raw
seealso:
  - module: nodeops.cpu_manager.cpu_manager_state_info
  - module: nodeops.cpu_manager.kubelet_apply
"""

EXAMPLES = r"""
- name: Would the static policy start on 1.34?
  nodeops.cpu_manager.kubelet_info:
    settings: {cpuManagerPolicy: static, reservedSystemCPUs: "0"}
    kubelet_version: "1.34"
  become: true
  register: kubelet

- name: Stop unless it would, perhaps after a reset
  ansible.builtin.assert:
    that: kubelet.verdict.starts is true or kubelet.verdict.reset_fixes
"""

RETURN = r"""
node_name:
  description:
    - The name under which the kubelet registers, from C(--hostname-override) or else the host name.
    - A cloud provider that is built into the kubelet, as on AWS before 1.27, may choose another.
  type: str
  returned: success
  sample: worker-1
  version_added: 0.2.0
flavor:
  description: The distribution that was found.
  type: str
  returned: success
version:
  description: The version of the kubelet that would start next.
  type: str
  returned: success
running:
  description: Whether a kubelet runs and is not in a crash loop.
  type: bool
  returned: success
root_dir:
  description: The directory of the state files.
  type: str
  returned: success
topology:
  description: C(cpus) as lists of id, socket, core and NUMA node; C(online_cpus), C(threads_per_core) and C(shape).
  type: dict
  returned: success
settings:
  description: >-
    For each field C(running), C(next_start) and the C(source) of the latter.
    C(running_known) is true if the command line, a state file or the hashes from a start of ours prove C(running).
    Otherwise C(running) is what the files say, or null if they are known to have changed or no kubelet runs.
  type: dict
  returned: success
exclusive:
  description: The pinned containers, each with C(pod), C(container) and C(cpus).
  type: list
  elements: dict
  returned: success
verdict:
  description: C(starts) (null if it cannot be told), C(reserved_cpus), C(reset_fixes) and C(findings).
  type: dict
  returned: success
findings:
  description: What was noticed, each with C(code), C(severity), C(node), C(message) and C(remedy).
  type: list
  elements: dict
  returned: always
"""
