---
# Prove the current host's kubelet and pods, undo our cordon, and prove it again with the pods that come back.
- name: Verify the kubelet and its pods
  nodeops.cpu_manager._cluster_step:
    step: verify

- name: Verify the process and the pinned CPUs
  nodeops.cpu_manager._step:
    step: inspect

- name: Run your before_uncordon tasks
  ansible.builtin.include_role:
    name: nodeops.cpu_manager.hook
    tasks_from: main
    rolespec_validate: false
  vars:
    nodeops_cpu_manager_hook_name: before_uncordon
  when: "'before_uncordon' in query('nodeops.cpu_manager.run', 'hooks')"

- name: Uncordon and wait for the displaced pods
  nodeops.cpu_manager._cluster_step:
    step: uncordon

- name: Verify the node again, now that it takes pods
  nodeops.cpu_manager._step:
    step: recheck

- name: Release the node, or cordon it again
  nodeops.cpu_manager._cluster_step:
    step: release

- name: Run your after_release tasks
  ansible.builtin.include_role:
    name: nodeops.cpu_manager.hook
    tasks_from: main
    rolespec_validate: false
  vars:
    nodeops_cpu_manager_hook_name: after_release
  when: "'after_release' in query('nodeops.cpu_manager.run', 'hooks')"
