---
# Check the variables and the target, and begin the playbook that nodeops_cpu_manager_playbook names.
- name: Check the variables and the target
  nodeops.cpu_manager._step:
    step: begin
    options:
      playbook: "{{ nodeops_cpu_manager_playbook }}"
  run_once: true
