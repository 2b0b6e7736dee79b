---
# The plays of nodeops.cpu_manager.repair. Imported, they would not see the group_vars beside this file.
- name: Check the request
  hosts: all:localhost
  vars:
    nodeops_cpu_manager_playbook: repair
  strategy: ansible.builtin.linear
  gather_facts: false
  tasks:
    - name: Check the request
      ansible.builtin.import_role:
        name: nodeops.cpu_manager.preflight
        tasks_from: request
        rolespec_validate: false

- name: Repair
  hosts: "{{ query('nodeops.cpu_manager.run', 'targets') }}"
  become: true
  strategy: ansible.builtin.linear
  gather_facts: false
  tasks:
    - name: Diagnose
      ansible.builtin.import_role:
        name: nodeops.cpu_manager.preflight
        tasks_from: survey
        rolespec_validate: false

    - name: Repair
      ansible.builtin.import_role:
        name: nodeops.cpu_manager.apply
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
