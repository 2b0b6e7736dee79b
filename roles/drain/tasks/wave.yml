---
# Cordon all hosts of the batch, then drain them together.
- name: Begin the wave
  nodeops.cpu_manager._cluster_step:
    step: wave.begin
  run_once: true

- name: End here if the deadline has passed or a stop is asked for
  ansible.builtin.meta: end_play
  when: lookup('nodeops.cpu_manager.run', 'ended_early')

- name: Run your before_drain tasks
  ansible.builtin.include_role:
    name: nodeops.cpu_manager.hook
    tasks_from: wave
    rolespec_validate: false
  vars:
    nodeops_cpu_manager_hook_name: before_drain
  when: "'before_drain' in query('nodeops.cpu_manager.run', 'hooks')"

- name: Cordon and drain the wave
  nodeops.cpu_manager._cluster_step:
    step: drain
  run_once: true
