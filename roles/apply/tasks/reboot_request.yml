---
# Check the opt-in and the task file of a reboot, before any host is contacted.
- name: Check the opt-in and your task file
  nodeops.cpu_manager._step:
    step: reboot.check_request
  register: nodeops_cpu_manager_request

# Ansible ends the whole playbook at a task that it cannot parse, so that must not wait until a kubelet is stopped.
- name: Parse your tasks without running them
  ansible.builtin.include_tasks:
    file: "{{ nodeops_cpu_manager_request.tasks }}"
    apply:
      tags: [never]
      when: false
  when: nodeops_cpu_manager_request.tasks | default('') | length > 0
