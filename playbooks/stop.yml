---
# Ask the running rollout, rollback or reboot to end after its current wave. Works from any controller.
- name: Check the request
  hosts: all:localhost
  vars:
    nodeops_cpu_manager_playbook: stop
  strategy: ansible.builtin.linear
  gather_facts: false
  tasks:
    - name: Check the request
      ansible.builtin.import_role:
        name: nodeops.cpu_manager.preflight
        tasks_from: request
        rolespec_validate: false

- name: Ask for a stop
  hosts: "{{ query('nodeops.cpu_manager.run', 'targets') }}"
  become: true
  strategy: ansible.builtin.linear
  gather_facts: false
  tasks:
    - name: Ask for a stop
      ansible.builtin.import_role:
        name: nodeops.cpu_manager.preflight
        tasks_from: stop
        rolespec_validate: false

- name: Report
  hosts: "{{ query('nodeops.cpu_manager.run', 'reporters') }}"
  strategy: ansible.builtin.linear
  gather_facts: false
  tasks:
    - name: Report
      ansible.builtin.import_role:
        name: nodeops.cpu_manager.report
        rolespec_validate: false
