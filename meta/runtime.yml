---
requires_ansible: ">=2.16.0"
# For `module_defaults`. All modules of a group take the options that its comment names.
action_groups:
  # kubeconfig, context, host and the other ways to reach the cluster. Rancher's module talks to another cluster.
  cluster:
    - capacity_info
    - node_drain
    - node_verify
    - openshift_kubelet_config
    - openshift_node_group
    - pinning_info
  # flavor and unit
  node:
    - cpu_manager_state
    - cpu_manager_state_info
    - kubelet_apply
    - kubelet_args
    - kubelet_info
    - pinning_info
