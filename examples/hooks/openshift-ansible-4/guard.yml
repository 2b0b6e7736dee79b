---
# For openshift_node_pre_upgrade_hook and openshift_node_pre_uncordon_hook on RHEL workers; see docs/upgrades.md.
# The machine config operator owns their settings, so this only sees to it that the kubelet can start.
- name: Reset the CPU manager's state if the next kubelet would refuse it
  ansible.builtin.include_role:
    name: nodeops.cpu_manager.node
    tasks_from: guard_upgrade
    apply:
      become: true
