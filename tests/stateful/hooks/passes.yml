---
- name: Let the run go on
  ansible.builtin.debug:
    msg: "{{ nodeops_cpu_manager_hook.name }}"
