# Copyright (c) The nodeops.cpu_manager maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
DOCUMENTATION = r"""
module: cpu_manager_state
short_description: Reset the CPU manager's state, keeping a backup
description:
  - Moves C(cpu_manager_state) or C(memory_manager_state) to a backup in C(/var/lib/nodeops-cpu-manager).
  - By hand, the order is to stop the kubelet, run M(nodeops.cpu_manager.kubelet_args), run this module, and start it.
  - It fails if the configuration is fatal and the state is not, because a reset cannot help then.
  - The results describe the files as they were found.
version_added: 0.1.0
author: nodeops.cpu_manager maintainers (!UNKNOWN)
extends_documentation_fragment:
  - nodeops.cpu_manager.attributes
  - nodeops.cpu_manager.node
  - nodeops.cpu_manager.node.state
options:
  state:
    description:
      - V(compatible) resets a file only if it would stop the kubelet.
      - V(absent) resets both in any case.
    type: str
    choices: [compatible, absent]
    default: compatible
  allow_running:
    description: Reset although a healthy kubelet uses the file. It may write the old content back.
    type: bool
    default: false
seealso:
  - module: nodeops.cpu_manager.cpu_manager_state_info
  - module: nodeops.cpu_manager.kubelet_apply
"""

EXAMPLES = r"""
- name: Reset the state if it keeps the kubelet from starting
  nodeops.cpu_manager.cpu_manager_state:
  become: true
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
reset:
  description: The files that were moved aside.
  type: list
  elements: str
  returned: success
backups:
  description: Where they are now.
  type: list
  elements: str
  returned: success
findings:
  description: What was noticed, each with C(code), C(severity), C(node), C(message) and C(remedy).
  type: list
  elements: dict
  returned: always
"""
