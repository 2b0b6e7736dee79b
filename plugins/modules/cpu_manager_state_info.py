# Copyright (c) The nodeops.cpu_manager maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
DOCUMENTATION = r"""
module: cpu_manager_state_info
short_description: Parse and check the CPU manager's state
description:
  - Reads C(cpu_manager_state) and C(memory_manager_state), and says whether the kubelet would accept them.
  - Each option that is left out is discovered on the node.
version_added: 0.1.0
author: nodeops.cpu_manager maintainers (!UNKNOWN)
extends_documentation_fragment:
  - nodeops.cpu_manager.attributes.info
  - nodeops.cpu_manager.node
  - nodeops.cpu_manager.node.state
seealso:
  - module: nodeops.cpu_manager.cpu_manager_state
"""

EXAMPLES = r"""
- name: Check the state against the kubelet's next start
  nodeops.cpu_manager.cpu_manager_state_info:
  become: true
  register: state

- name: Check a copy, on a host with no kubelet
  nodeops.cpu_manager.cpu_manager_state_info:
    path: /tmp/cpu_manager_state
    settings: {cpuManagerPolicy: static, reservedSystemCPUs: "0"}
    online_cpus: 0-7
    kubelet_version: "1.31"
"""

RETURN = r"""
path:
  description: The CPU manager's state file.
  type: str
  returned: success
exists:
  description: Whether it was there.
  type: bool
  returned: success
policy:
  description: The policy that wrote it; null if it is missing or cannot be parsed.
  type: str
  returned: success
format:
  description: One of V(plain), V(v1), V(v2), V(v3) and V(v4).
  type: str
  returned: success
default_cpus:
  description: The shared pool, as a cpuset.
  type: str
  returned: success
entries:
  description: Exclusive CPUs, by pod UID and container.
  type: dict
  returned: success
compatible:
  description: Whether the kubelet accepts both state files; null if that cannot be told.
  type: bool
  returned: success
conflicts:
  description: The state files that stop the kubelet.
  type: list
  elements: str
  returned: success
starts:
  description: Whether the kubelet starts, which a fatal configuration also prevents; null if that cannot be told.
  type: bool
  returned: success
findings:
  description: What was noticed, each with C(code), C(severity), C(node), C(message) and C(remedy).
  type: list
  elements: dict
  returned: always
"""
