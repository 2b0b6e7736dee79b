"""Options of the modules that work on one node's kubelet."""


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  flavor:
    description:
      - The distribution. With V(auto) it is told from the kubelet's unit, container and process.
    type: str
    default: auto
  unit:
    description:
      - The kubelet's systemd unit. Needed only if it has an unusual name and is not running.
    type: str
notes:
  - The module needs root on the node, so use C(become).
"""

    CHANGE = r"""
options:
  edit_main_file:
    description:
      - On kubeadm, edit C(config.yaml), although C(kubeadm upgrade) writes it anew.
      - Otherwise settings go to a drop-in of ours from kubelet 1.30, and to C(KUBELET_EXTRA_ARGS) before.
    type: bool
    default: false
  allow_unknown:
    description: Go on when it cannot be told whether the kubelet will start.
    type: bool
    default: false
"""

    STATE = r"""
options:
  path:
    description:
      - The absolute path of C(cpu_manager_state). C(memory_manager_state) is looked for beside it.
      - By default it is in the kubelet's root directory.
    type: str
  settings:
    description:
      - Judge the state as if these settings were applied; see M(nodeops.cpu_manager.kubelet_args).
      - By default those of the kubelet's next start. Required on a host that has no kubelet.
    type: dict
  online_cpus:
    description: Judge the state as if these CPUs were online, such as V(0-7). By default the host's.
    type: raw
  kubelet_version:
    description: Judge the state as this version would. Quote it. By default the node's own.
    type: raw
"""
