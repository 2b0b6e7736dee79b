# Copyright (c) The nodeops.cpu_manager maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
DOCUMENTATION = r"""
module: kubelet_apply
short_description: Edit, reset and restart the kubelet as one transaction
description:
  - Predicts the start, then stops the kubelet, moves conflicting state aside, writes, starts it and watches it.
  - If it does not come up, configuration and state are restored together, and the task fails with its own error.
  - The transaction runs detached on the node, so a lost connection does not cut it off.
  - A kubelet that already runs with these settings is not touched.
  - It does not drain the node. The role C(nodeops.cpu_manager.node) does.
version_added: 0.1.0
author: nodeops.cpu_manager maintainers (!UNKNOWN)
extends_documentation_fragment:
  - nodeops.cpu_manager.attributes
  - nodeops.cpu_manager.permissions
  - nodeops.cpu_manager.node
  - nodeops.cpu_manager.node.change
  - nodeops.cpu_manager.settings
options:
  start_timeout:
    description: Seconds for the kubelet to start its CPU manager.
    type: int
    default: 120
  stable_seconds:
    description: Seconds for which it must then keep running.
    type: int
    default: 5
  reconnect_timeout:
    description: Seconds to reach the host again if the connection is lost.
    type: int
    default: 120
  restart_if_unknown:
    description:
      - Restart a kubelet whose files are as asked, if the node cannot tell whether the process has read them so.
      - That is the case for settings in a file, the policies apart, unless this collection started the process.
      - Without it the task reports no change, and warns with the finding C(running_unknown).
      - Set it when an earlier task may have edited the files by other means than M(nodeops.cpu_manager.kubelet_args).
    type: bool
    default: false
    version_added: 0.2.0
seealso:
  - module: nodeops.cpu_manager.node_drain
  - module: nodeops.cpu_manager.node_verify
"""

EXAMPLES = r"""
- name: Switch to the static policy
  nodeops.cpu_manager.kubelet_apply:
    settings: {cpuManagerPolicy: static, reservedSystemCPUs: "0"}
  become: true
  register: applied

- name: Prove it through the API server
  nodeops.cpu_manager.node_verify:
    name: "{{ inventory_hostname }}"
    settings: {cpuManagerPolicy: static}
    restarted_at: "{{ applied.restarted_at }}"
    allocatable_cpu: "{{ applied.allocatable_cpu }}"
"""

RETURN = r"""
flavor:
  description: The distribution that was found.
  type: str
  returned: success
files:
  description: The paths that were written.
  type: list
  elements: str
  returned: success
settings:
  description: The settings at the kubelet's next start.
  type: dict
  returned: success
state_reset:
  description: Whether a state file was moved aside.
  type: bool
  returned: success
backups:
  description: Where the old state is kept.
  type: list
  elements: str
  returned: success
restarted_at:
  description: When the running kubelet started, in epoch seconds on the node's clock.
  type: float
  returned: success
allocatable_cpu:
  description: The CPU that the Node should now offer.
  type: str
  returned: success
findings:
  description: What was noticed, each with C(code), C(severity), C(node), C(message) and C(remedy).
  type: list
  elements: dict
  returned: always
"""
