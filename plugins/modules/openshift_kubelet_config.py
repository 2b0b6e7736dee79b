# Copyright (c) The nodeops.cpu_manager maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

DOCUMENTATION = r"""
module: openshift_kubelet_config
short_description: Give an OpenShift 4 pool kubelet settings
version_added: 0.1.0
author: nodeops.cpu_manager maintainers (!UNKNOWN)
description:
  - Patches the KubeletConfig that wins for a MachineConfigPool. If there is none, or it is ARO's or serves another
    pool too, creates one that carries all that the pool has today, because the operator does not merge KubeletConfigs.
  - If a PerformanceProfile owns that KubeletConfig, patches the profile instead.
  - Refuses settings that a node's kubelet would not start with, or that such a profile cannot express.
  - Also refuses a change that a drop-in would override, or that a node disruption policy would apply without a reboot.
  - Pauses the pool, writes, waits until the operator has rendered the change, and restores the pause.
    The operator then drains and reboots each node.
notes:
  - The module does not check capacity, and does not wait for the nodes. The C(rollout) playbook does both.
  - The C(rollback) playbook undoes the last change.
extends_documentation_fragment:
  - nodeops.cpu_manager.cluster
  - nodeops.cpu_manager.attributes
options:
  pool:
    description: The name of the MachineConfigPool.
    type: str
    required: true
  settings:
    description:
      - KubeletConfiguration fields. A field left out stays as it is, maps merge per key, and V(null) removes.
      - C(featureGates) is refused, as the operator would refuse it.
    type: dict
    default: {}
  smt:
    description: V(false) adds a MachineConfig with the kernel argument C(nosmt), and V(true) deletes it.
    type: bool
  allow_reboot:
    description: Let the operator reboot the pool's nodes. Not needed while you keep the pool paused.
    type: bool
    default: false
  allow_unknown:
    description: Go on when the API does not show enough to tell whether a kubelet would start.
    type: bool
    default: false
  timeout:
    description: Seconds for the operator to render the change.
    type: int
    default: 300
"""

EXAMPLES = r"""
- name: Pin CPUs on the workers
  nodeops.cpu_manager.openshift_kubelet_config:
    pool: worker
    settings:
      cpuManagerPolicy: static
      reservedSystemCPUs: "0,1"
    allow_reboot: true
"""

RETURN = r"""
kubelet_config:
  description: The name of the KubeletConfig that wins for the pool afterwards, if there is one.
  returned: success
  type: str
  sample: cpu-manager-worker
objects:
  description: The objects that were created, patched or deleted, or would be.
  returned: success
  type: list
  elements: str
  sample: [KubeletConfig/cpu-manager-worker]
settings:
  description: The pool's settings afterwards. Without C(systemReserved), each node sizes that itself.
  returned: success
  type: dict
rendered_config:
  description: The rendered MachineConfig that has the settings; null for a change in check mode.
  returned: success
  type: str
paused:
  description: Whether someone else has paused the pool, so that no node changes yet.
  returned: success
  type: bool
findings:
  description: Warnings or reasons to refuse, each with C(code), C(severity), C(node), C(message) and C(remedy).
  returned: always
  type: list
  elements: dict
"""
