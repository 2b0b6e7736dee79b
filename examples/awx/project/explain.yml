---
# The plays of nodeops.cpu_manager.explain. Imported, they would not see the group_vars beside this file.
- name: Check the request
  hosts: all:localhost
  vars:
    nodeops_cpu_manager_playbook: explain
  strategy: ansible.builtin.linear
  gather_facts: false
  tasks:
    - name: Check the request
      ansible.builtin.import_role:
        name: nodeops.cpu_manager.preflight
        tasks_from: request
        rolespec_validate: false

- name: Find the pods
  hosts: "{{ query('nodeops.cpu_manager.run', 'targets') }}"
  become: true
  strategy: ansible.builtin.linear
  gather_facts: false
  tasks:
    - name: Find the pods
      ansible.builtin.import_role:
        name: nodeops.cpu_manager.explain
        tasks_from: locate
        rolespec_validate: false

- name: Explain
  hosts: "{{ query('nodeops.cpu_manager.run', 'targets') }}"
  become: true
  strategy: ansible.builtin.linear
  gather_facts: false
  tasks:
    - name: Explain
      ansible.builtin.import_role:
        name: nodeops.cpu_manager.explain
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
