---
# For post_upgrade_hooks: apply the cpu_manager_* variables while Kubespray has the node drained; see docs/upgrades.md.
- name: Change the CPU manager's settings
  ansible.builtin.include_role:
    name: nodeops.cpu_manager.node
    tasks_from: drained
    apply:
      become: true
