---
# Cordon and drain the current host, if the preflight found that it must change.
- name: Check the limits and the deadline
  nodeops.cpu_manager._cluster_step:
    step: wave.begin

- name: Run your before_drain tasks
  ansible.builtin.include_role:
    name: nodeops.cpu_manager.hook
    tasks_from: main
    rolespec_validate: false
  vars:
    nodeops_cpu_manager_hook_name: before_drain
  when: "'before_drain' in query('nodeops.cpu_manager.run', 'hooks')"

- name: Cordon and drain
  nodeops.cpu_manager._cluster_step:
    step: drain
