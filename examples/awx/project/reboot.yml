---
# The plays of nodeops.cpu_manager.reboot. Imported, they would not see the group_vars beside this file.
- name: Check the request
  hosts: all:localhost
  vars:
    nodeops_cpu_manager_playbook: reboot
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
    - name: Check the reboot
      ansible.builtin.import_role:
        name: nodeops.cpu_manager.apply
        tasks_from: reboot_request
        rolespec_validate: false

    - name: Stop if it is refused
      ansible.builtin.meta: end_play
      when: lookup('nodeops.cpu_manager.run', 'halted')

    - name: Predict
      ansible.builtin.import_role:
        name: nodeops.cpu_manager.preflight
        rolespec_validate: false

    - name: Check the plan
      ansible.builtin.import_role:
        name: nodeops.cpu_manager.apply
        tasks_from: reboot_plan
        rolespec_validate: false

- name: Reboot a wave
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

    - name: Reboot
      ansible.builtin.import_role:
        name: nodeops.cpu_manager.apply
        tasks_from: reboot
        rolespec_validate: false

    - name: Verify
      ansible.builtin.import_role:
        name: nodeops.cpu_manager.verify
        tasks_from: wave
        rolespec_validate: false

    - name: Stop at the first failure
      ansible.builtin.meta: end_play
      when: lookup('nodeops.cpu_manager.run', 'halted')

- name: Report
  hosts: "{{ query('nodeops.cpu_manager.run', 'reporters') }}"
  strategy: ansible.builtin.linear
  gather_facts: false
  tasks:
    - name: Finish
      ansible.builtin.import_role:
        name: nodeops.cpu_manager.apply
        tasks_from: reboot_end
        rolespec_validate: false

    - name: Report
      ansible.builtin.import_role:
        name: nodeops.cpu_manager.report
        rolespec_validate: false
