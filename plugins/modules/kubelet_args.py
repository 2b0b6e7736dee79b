# Copyright (c) The nodeops.cpu_manager maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
DOCUMENTATION = r"""
module: kubelet_args
short_description: Patch the kubelet's arguments without a restart
description:
  - Writes each setting where the node's distribution keeps it, and where nothing overrides it.
  - Files keep their comments, other settings, owner, mode, SELinux label and symlinks. The diff shows settings only.
  - It neither restarts the kubelet nor touches its state. M(nodeops.cpu_manager.kubelet_apply) does all three safely.
version_added: 0.1.0
author: nodeops.cpu_manager maintainers (!UNKNOWN)
extends_documentation_fragment:
  - nodeops.cpu_manager.attributes
  - nodeops.cpu_manager.permissions
  - nodeops.cpu_manager.node
  - nodeops.cpu_manager.node.change
  - nodeops.cpu_manager.settings
options:
  allow_invalid:
    description: Write a configuration with which the kubelet cannot start.
    type: bool
    default: false
  allow_pending_reset:
    description:
      - Write although the kubelet is running and its state would stop its next start.
      - Until you reset the state, a crash or reboot leaves the kubelet in a loop.
    type: bool
    default: false
seealso:
  - module: nodeops.cpu_manager.kubelet_apply
  - module: nodeops.cpu_manager.kubelet_args_file
"""

EXAMPLES = r"""
- name: Change the policy by hand
  become: true
  block:
    - name: Stop the kubelet
      ansible.builtin.systemd_service: {name: kubelet, state: stopped}

    - name: Write the settings
      nodeops.cpu_manager.kubelet_args:
        settings:
          cpuManagerPolicy: static
          kubeReserved: {cpu: 500m}

    - name: Reset the state if it conflicts
      nodeops.cpu_manager.cpu_manager_state:

    - name: Start the kubelet
      ansible.builtin.systemd_service: {name: kubelet, state: started}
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
restart_required:
  description: >-
    Whether the kubelet is down, or has yet to read these settings.
    Where the node cannot tell, it is false and there is a finding C(running_unknown).
  type: bool
  returned: success
reset_required:
  description: Whether the state would stop its next start.
  type: bool
  returned: success
daemon_reload_required:
  description: Whether systemd must reload first. With the kubelet stopped, the module reloads it.
  type: bool
  returned: success
findings:
  description: What was noticed, each with C(code), C(severity), C(node), C(message) and C(remedy).
  type: list
  elements: dict
  returned: always
"""
