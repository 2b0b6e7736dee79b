---
# Run the hook that nodeops_cpu_manager_hook_name names on those hosts of the batch where it is due, under the lock.
- name: See where the hook is due, and keep the lock through it
  nodeops.cpu_manager._cluster_step:
    step: hook.begin
    options:
      hook: "{{ nodeops_cpu_manager_hook_name }}"
  register: nodeops_cpu_manager_hooks
  run_once: true

- name: Run the hook
  when: inventory_hostname in nodeops_cpu_manager_hooks.due | default({})
  block:
    # Only both keywords together send a host that cannot be reached to `rescue`.
    - name: Run your tasks
      ansible.builtin.include_tasks:
        file: "{{ nodeops_cpu_manager_hook.file }}"
        apply:
          ignore_unreachable: true
          any_errors_fatal: true
      vars:
        nodeops_cpu_manager_hook: "{{ nodeops_cpu_manager_hooks.due[inventory_hostname] }}"

    - name: Note that they have finished
      nodeops.cpu_manager._step:
        step: hook.passed
  rescue:
    - name: Note that they have failed
      nodeops.cpu_manager._step:
        step: hook.failed

- name: Keep the hosts in the play, for the report
  ansible.builtin.meta: clear_host_errors
  when: lookup('nodeops.cpu_manager.run', 'halted')

- name: Check the lock after the hook
  nodeops.cpu_manager._cluster_step:
    step: hook.end
  run_once: true
  when: nodeops_cpu_manager_hooks.due | default({}) | length > 0
