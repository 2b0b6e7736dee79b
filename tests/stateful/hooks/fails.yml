---
- name: Hold the run up
  ansible.builtin.fail:
    msg: "{{ nodeops_cpu_manager_hook.name }}"
