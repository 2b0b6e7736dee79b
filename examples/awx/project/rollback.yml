---
# The plays of nodeops.cpu_manager.rollback. Imported, they would not see the group_vars beside this file.
- name: Check the request
  hosts: all:localhost
  vars:
    nodeops_cpu_manager_playbook: rollback
  strategy: ansible.builtin.linear
  gather_facts: false
  tasks:
    - name: Check the request
      ansible.builtin.import_role:
        name: nodeops.cpu_manager.preflight
        tasks_from: request
        rolespec_validate: false

- name: Predict
  hosts: "{{ query('nodeops.cpu_manager.run', 'targets') }}"
  become: true
  strategy: ansible.builtin.linear
  gather_facts: false
  tasks:
    - name: Predict
      ansible.builtin.import_role:
        name: nodeops.cpu_manager.preflight
        rolespec_validate: false

- name: Change a wave
  hosts: "{{ query('nodeops.cpu_manager.run', 'wave_hosts') }}"
  serial: "{{ query('nodeops.cpu_manager.run', 'wave_sizes') }}"
  become: true
  strategy: ansible.builtin.linear
  gather_facts: false
  tasks:
    - name: Drain
      ansible.builtin.import_role:
        name: nodeops.cpu_manager.drain
        tasks_from: wave
        rolespec_validate: false

    - name: Apply
      ansible.builtin.import_role:
        name: nodeops.cpu_manager.apply
        rolespec_validate: false

    - name: Verify
      ansible.builtin.import_role:
        name: nodeops.cpu_manager.verify
        tasks_from: wave
        rolespec_validate: false

    - name: Stop at the first failure
      ansible.builtin.meta: end_play
      when: lookup('nodeops.cpu_manager.run', 'halted')

- name: Follow a platform that makes the change itself
  hosts: "{{ query('nodeops.cpu_manager.run', 'platform_hosts') }}"
  become: true
  strategy: ansible.builtin.linear
  gather_facts: false
  tasks:
    - name: Apply
      ansible.builtin.import_role:
        name: nodeops.cpu_manager.apply
        tasks_from: platform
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
