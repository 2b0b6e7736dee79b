---
# Predict, drain, change, verify and release the current host.
- name: Predict
  ansible.builtin.import_role:
    name: nodeops.cpu_manager.preflight
    tasks_from: host
    rolespec_validate: false

- name: Change the node
  block:
    - name: Drain
      ansible.builtin.import_role:
        name: nodeops.cpu_manager.drain
        rolespec_validate: false

    - name: Apply
      ansible.builtin.import_role:
        name: nodeops.cpu_manager.apply
        rolespec_validate: false

    - name: Verify
      ansible.builtin.import_role:
        name: nodeops.cpu_manager.verify
        rolespec_validate: false
  rescue:
    - name: Roll back if need be
      nodeops.cpu_manager._step:
        step: inspect
      ignore_errors: true  # noqa: ignore-errors

    - name: Run your before_uncordon tasks
      ansible.builtin.include_role:
        name: nodeops.cpu_manager.hook
        tasks_from: main
        rolespec_validate: false
      vars:
        nodeops_cpu_manager_hook_name: before_uncordon
      when: "'before_uncordon' in query('nodeops.cpu_manager.run', 'hooks')"

    - name: Uncordon if the node is healthy, and fail
      nodeops.cpu_manager._cluster_step:
        step: release_and_fail
