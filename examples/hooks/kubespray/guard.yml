---
# For post_upgrade_hooks, when Kubespray's own variables change the policy; see docs/upgrades.md.
- name: Reset the CPU manager's state if the kubelet refuses it
  ansible.builtin.include_role:
    name: nodeops.cpu_manager.node
    tasks_from: guard_upgrade
    apply:
      become: true
