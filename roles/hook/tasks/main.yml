---
# Run the hook that nodeops_cpu_manager_hook_name names, if it is due on the current host.
- name: See whether the hook is due
  nodeops.cpu_manager._cluster_step:
    step: hook.begin
    options:
      hook: "{{ nodeops_cpu_manager_hook_name }}"
  register: nodeops_cpu_manager_hooks

- name: Run the hook
  when: inventory_hostname in nodeops_cpu_manager_hooks.due | default({})
  block:
    - name: Run your tasks
      ansible.builtin.include_tasks:
        file: "{{ nodeops_cpu_manager_hook.file }}"
      vars:
        nodeops_cpu_manager_hook: "{{ nodeops_cpu_manager_hooks.due[inventory_hostname] }}"

    - name: Note that they have finished
      nodeops.cpu_manager._step:
        step: hook.passed
  rescue:
    - name: Note that they have failed
      nodeops.cpu_manager._step:
        step: hook.failed
